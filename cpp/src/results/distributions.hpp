// Student's t and Fisher's F.
#pragma once

namespace gramfit::detail {

/// P(|T| > |t|)
double two_sided(double t, double df);
/// The t with P(|T| ≤ t) = level. Throws unless that is between 0 and 1.
double critical_value(double level, double df);
/// P(F > f)
double f_tail(double f, double df_tested, double df_resid);

/// The chance that χ² exceeds this.
double chi_square_tail(double statistic, double df);
/// For a positive x. Unlike std::lgamma, it writes no global.
double log_gamma(double x);

}  // namespace gramfit::detail
