// Student's t and Fisher's F.
#pragma once

namespace gramfit::detail {

/// P(|T| > |t|)
double two_sided(double t, double df);
/// The t with P(|T| ≤ t) = level. Throws unless that is between 0 and 1.
double critical_value(double level, double df);
/// P(F > f)
double f_tail(double f, double df_tested, double df_resid);

}  // namespace gramfit::detail
