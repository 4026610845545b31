// The table of inner loops, compiled once for each instruction set. No kernel allocates, throws or
// starts a thread. Their sources include nothing with inline code that other files share, because
// the linker could keep an AVX copy of it for all.
#pragma once

#include <cstdint>
#include <gramfit/export.hpp>

#include "runtime/block_sizes.hpp"

namespace gramfit::detail {

/// Columns of a block are padded with zeros to a multiple of this, so that loops need no tail.
constexpr Index kPad = 8;

/// Native float64 or float32 values, at any alignment. Strides are in bytes.
struct Strided {
  const char* data;
  Index rows;
  Index cols;
  Index row_stride;
  Index col_stride;
  bool single;
};

/// Column-major values whose `rows` is a multiple of kPad. `lo` is null outside double-double.
struct Columns {
  double* hi;
  double* lo;
  Index stride;
  Index rows;
  Index cols;
};

/// Rows that each have `count` values which may be non-zero: value r of row i lies at
/// hi[i·stride + r], and belongs to column first[i] + offsets[r]. `rows` is a multiple of kPad.
/// `stride` is 1 or a multiple of kBandPad, and the padding is zero.
struct BandedRows {
  std::int32_t* first;
  double* hi;
  double* lo;  // Null outside double-double.
  Index stride;
  Index rows;
  Index count;
  const Index* offsets;
};

constexpr Index kBandPad = 4;

/// For each row i, adds the outer product of some scalars and one short vector to a place that the
/// row chooses: entry (r, j) goes to major[i]·major_step + minor[i]·length + offsets[r] + j. Each
/// entry is a pair (hi, lo) that also gathers the rounding errors, since nothing bounds how many
/// rows fall on one place.
struct Scatter {
  struct Values {
    const double* hi;
    const double* lo;
    Index row_step;
  };
  Values scalars;
  Index scalar_step;
  Index count;
  Values vectors;
  Index length;  // 1, or a multiple of kBandPad.
  const std::int32_t* major;
  Index major_step;
  const std::int32_t* minor;  // May be null.
  const Index* offsets;
  Index rows;
  double* sums;
};

/// Splines as polynomials on each cell between two knots. With t and s the distances from the
/// cell's ends, over its length, spline r is Σₖ coefs[cell][k][r]·s^(degree − k)·tᵏ. No term is
/// negative, so even tiny values keep their digits.
struct SplineTable {
  Index degree;
  Index cells;
  const double* breaks;          // cells + 1, strictly rising.
  const double* inverse_length;  // cells
  const std::int32_t* first;     // cells: the first spline that is not zero there.
  const double* coefs;           // cells × (degree + 1) × the band's stride.
  /// Equal buckets over the range, each with the number of inner breaks in earlier buckets.
  const std::int32_t* cell_of_bucket;  // buckets + 2
  double buckets_per_unit;
};

/// exp(−‖x − center‖²/2·width²). If `squares` is given, it holds each ‖x‖² and the result starts as
/// each x·center. Both are in widths from some origin, and so is `center_square`.
struct Bump {
  const double* center;
  Index inputs;
  double width;
  const double* squares;
  double center_square;
};

constexpr Index kHighestSplineDegree = 100;

/// Cache lines of the next block, fetched a few at a time behind the arithmetic of this one.
struct Ahead {
  const char* const* next = nullptr;
  const char* const* end = nullptr;
};

/// A factor of a product: entry (i, k) is at data[(i / width)·stride + k·step + i % width], where
/// width is the lanes of one vector. Packed panels have step = width; plain matrices, stride =
/// width.
template <class T>
struct Operand {
  const T* data;
  Index step;
  Index stride;
  const T* lo = nullptr;
};

enum class Update : unsigned char { assign, add, subtract };

/// C(i, j) is updated by Σₖ a(i, k)·b(j, k). C is column-major, and holds (hi, lo) pairs in an
/// exact product. With `upper`, entries far below the diagonal i = j + diagonal are skipped.
template <class T>
struct Product {
  Operand<T> a;
  Operand<T> b;
  Index rows;
  Index cols;
  Index depth;
  double* c;
  Index c_stride;
  Update update = Update::add;
  bool upper = false;
  Index diagonal = 0;
  Ahead ahead = {};
};

/// Where to_panels writes: column j of the source becomes column first + j of an Operand.
template <class T>
struct Panels {
  T* data;
  Index stride;
  Index first = 0;  // A multiple of the width.
};

struct WeightTally {
  double count = 0;       // Of positive weights.
  double log_weight = 0;  // The sum of their logarithms.
};

struct Pair {
  double hi;
  double lo;
};

/// Where few_gram adds: xx is column-major, and only its upper triangle is written.
struct FewSums {
  double* xx;
  double* xy;
  double* x;
  double* yy;
  double* y;
};

/// Up to this many features, sum_targets takes their products itself.
constexpr Index kFusedFeatures = 4;

/// The targets z = (y − shift)·root, where each row of y is contiguous. The table has a row for
/// each target, padded to whole vectors. Its columns gain z's products with each feature, with the
/// roots and with itself. Beyond kFusedFeatures, z is written to `panels` and the first are left to
/// do.
struct TargetSums {
  Strided y;
  const double* shift;
  const double* root;
  bool weighted;  // Otherwise the roots are 1.
  Operand<double> features;
  Index feature_count;
  double* table;
  Index table_stride;
  Panels<double> panels;
  Index ahead;  // Bytes from each value to one that should be fetched.
};

struct PackKernels {
  /// out(i, j) = in(i, j) − shift[j], for in.rows rows. `shift` may be null.
  void (*to_columns)(const Strided& in, const double* shift, double* out, Index stride);
  /// out[i] = in[i] − shift for contiguous values, at any alignment. No digit is lost before the
  /// shift.
  void (*from_int64)(const char* in, Index rows, double shift, double* out);
  void (*from_booleans)(const char* in, Index rows, double shift, double* out);
  /// (in(k, j) − shift[j])·root[k] as panels, zero-padded. `shift` and `root` may be null.
  void (*to_panels)(const Strided& in, const double* shift, const double* root, Panels<double> out);
  void (*to_single_panels)(const Strided& in, const double* shift, const double* root,
                           Panels<float> out);
  /// Replaces one column of weights by their square roots.
  WeightTally (*take_roots)(const Columns& weights);
  /// z(i, j) = (z(i, j) − shift[j])·root[i]·scale[j], and 0 where the root is. Each may be null.
  void (*standardise)(const Columns& z, const double* shift, const Columns* root,
                      const double* scale);
};

struct ProductKernels {
  /// Adds the products of [x y] − shift and 1. x has contiguous rows or columns, whole vectors of
  /// rows, and at most one vector of columns. y is contiguous, and of x's type.
  void (*few_gram)(const Strided& x, const char* y, const double* shift, const FewSums& sums);
  void (*sum_targets)(const TargetSums& job);
  /// Adds zᵢ·zⱼ to c(i, j), column-major, for i < features and i ≤ j.
  void (*narrow_gram)(const Columns& z, Index features, double* c, Ahead ahead);
  void (*product)(const Product<double>& p);
  void (*single_product)(const Product<float>& p);
  void (*extended_product)(const Product<double>& p);
};

/// Those that take Columns work in double-double where the columns have low parts.
/// One feature of a single row, as a double-double.
struct RowEntry {
  Index column;
  double hi;
  double lo;
};

/// `combine_rows` works on so many columns at once.
constexpr Index kRowChunk = 32;

struct VectorKernels {
  Pair (*dot)(const Columns& a, const Columns& b);
  /// out −= z·coef, for one column `out`.
  void (*subtract_combination)(const Columns& z, const Pair* coef, const Columns& out);
  /// out[i] = level + Σⱼ (in(i, j) − shift[j])·coef[j], for contiguous rows.
  void (*row_dots)(const Strided& in, const double* shift, const double* coef, double level,
                   double* out);
  /// out[j] += Σᵢ (in(i, j) − shift[j])·factor[i], for contiguous rows.
  void (*add_rows)(const Strided& in, const double* shift, const double* factor, double* out);
  /// For each of the operand's whole panels of columns: squares += Σₖ z² and sums += Σₖ z·root[k].
  void (*add_panel_sums)(const Operand<double>& z, Index cols, Index depth, const double* root,
                         double* squares, double* sums);
  /// out += A·x, for the part of a symmetric A that is in kPad columns or their mirror image. The
  /// columns start with their whole diagonal block, and so do x and out.
  void (*symmetric_strip)(const Columns& a, const double* x, double* out);
  /// Column j of x, in turn, loses Σₖ l[j·j_step + k·k_step]·(column k) over k < j. Here x may have
  /// any number of rows, and a negative stride.
  void (*substitute)(const double* l, Index j_step, Index k_step, const Columns& x);
  /// (a, b) becomes (cos·a − sin·b, sin·a + cos·b).
  void (*rotate)(double* a, double* b, Index rows, double cos, double sin);
  void (*square)(const double* in, double* out, Index count);
  /// Σᵢ ((top[i] − top_less[i]) / (bottom[i] − bottom_less[i]))²
  double (*squared_ratios)(const double* top, const double* top_less, const double* bottom,
                           const double* bottom_less, Index rows);
  /// out = start + Σₑ hi(e)·(row column(e) of the table), for kRowChunk columns.
  void (*combine_rows)(const RowEntry* entries, Index count, const double* table, Index stride,
                       const double* start, double* out);
};

/// Each takes single columns, and uses their low parts if they have any. An input that is not
/// finite gives NaN.
struct BasisKernels {
  /// out = a·b
  void (*multiply)(const Columns& a, const Columns& b, const Columns& out);
  /// out = x − origin
  void (*difference)(const Columns& x, double origin, const Columns& out);
  /// out = (x − origin)/width, and squares += out².
  void (*add_offsets)(const Columns& x, double origin, double width, double* out, double* squares);
  void (*gaussian)(const Columns* x, const Bump& bump, double* out);
  void (*sigmoid)(const Columns& x, double center, double width, double* out);
  void (*fourier)(const Columns& x, double period, double harmonic, double* sin, double* cos);
  /// Writes the high parts. Beyond the table the splines go on as lines.
  void (*splines)(const SplineTable& table, const Columns& x, const BandedRows& out);
};

/// These work in double-double where the band has low parts, but for `times_table`.
struct BandKernels {
  /// Multiplies each row by its root. A row whose root is 0 becomes 0, whatever it held.
  void (*weigh)(const BandedRows& band, const Columns& root);
  void (*scatter)(const Scatter& product);
  /// out −= band·coef
  void (*subtract_product)(const BandedRows& band, const Pair* coef, const Columns& out);
  /// Row i of `out` becomes Σᵣ value(i, r)·(row first[i]·step + offsets[r] of the table). Both are
  /// row-major, with rows of `length` values, a multiple of kPad.
  void (*times_table)(const BandedRows& band, Index step, const double* table, Index length,
                      double* out);
};

/// The sums of a small fit are a list of weighted products of its columns: m features, k targets
/// and a column of ones. It holds the features' upper triangle column by column, their sums, and
/// the weight. Then each target has its m products with the features, its sum and its square.
struct SmallShape {
  Index m;
  Index k;
  Index entries;
  const Index* pairs;  // The two columns of each entry.
};

/// Rows of [Φ T] as they were read. There may be any number, and they need no padding.
struct RowRun {
  Columns values;
  const double* weights;  // Null for ones. A row of weight 0 may hold anything.
};

/// Windows that end at each row of `tail`. They have the sums `core` in common, and window i also
/// has the rows of `head` from starts[i] on. All sums are about `shift`.
struct WindowRuns {
  RowRun head;
  RowRun tail;
  const Index* starts;  // Null where window i starts at row i.
  const double* shift;
  const Pair* core;
};

/// A fit whose answer is not surely within the contract.
struct Shortfall {
  Index fit;
  Index target;
  double error;          // Of the coefficients. It is 1 if the fit was left as NaN.
  double derived_error;  // Of the rss and the standard errors.
  double prediction_error;
  bool dependent;  // Its columns surely are.
};

/// A batch of small fits, one in each row of the tables, which are padded to kPad.
struct SmallSystems {
  Index fits;
  Columns sums;               // A column for each entry. Low parts select double-double.
  const double* shift;        // m + k columns with the stride of `sums`: what the sums are about.
  const double* excess;       // Likewise: squares that have cancelled, but whose errors remain.
  const double* count;        // The rows of each fit.
  const double* scale;        // Its sums stand for themselves times this.
  const Index* places;        // Its row in the results.
  const double* sensitivity;  // m: that of each column, over its size. See Term::sensitivity.
  const double* implied;      // m × nullity: the dependence that is known beforehand.
  const double*
      normals;  // The same shape, with normalsᵀ·implied = I. The answer has normalsᵀ·w = 0.
  Index nullity;
  bool intercept;
  double lam;
  double fewest_rows;
  // What the sums are good to, and the errors above which there is a shortfall.
  double noise;
  double tolerance;
  double derived_tolerance;
  double near_zero;
};

/// Row-major results with a column for each of all the targets, or for each feature and target.
struct SmallResults {
  Index all_targets;
  const Index* targets;  // k: which of them these are.
  double* coef;
  double* intercept;
  double* intercept_low;  // What predicts best with the rounded coefficients, less the intercept.
  double* count;
  double* rss;
  double* r2;
  double* standard_error;  // These two may be null.
  double* intercept_standard_error;
};

/// Scratch holds 8·(m + k + 2) columns of the padded rows and kPad more, or 2·kPad·(m + 4)² values
/// for `solve`.
struct SmallKernels {
  /// The sums of the rows about `shift`.
  void (*sum)(const SmallShape& shape, const RowRun& run, const double* shift, bool extended,
              double* scratch, Pair* out);
  void (*scan)(const SmallShape& shape, const WindowRuns& runs, double* scratch,
               const Columns& out);
  /// Returns the number of shortfalls, for which there must be room for one of each fit and target.
  Index (*solve)(const SmallShape& shape, const SmallSystems& systems, const SmallResults& results,
                 double* scratch, Shortfall* shortfalls);
};

/// An entry of a sparse matrix, or an edge of a graph.
struct Edge {
  std::int32_t from;
  std::int32_t to;
  double value;
};

/// Rows that lie level by level of one factor. Each has a node in each of the other factors.
struct LevelRuns {
  const std::int32_t* starts;  // levels + 1
  const double* level_weights;
  Index levels;
  const double* weights;  // Of the rows. Null for ones.
  Index others;
  const std::int32_t* const* codes;  // For each other factor, those of the rows.
  const Index* first_nodes;          // For each other factor, the node of code 0.
  /// Null, or for each other factor: what each row's node is multiplied by, or null for ones.
  const double* const* inputs;
};

/// These pick rows, of `width` contiguous values, out of tables.
struct LevelKernels {
  /// Row i of `out`, whose rows lie `stride` apart, becomes that of z times factor[i].
  void (*to_rows)(const Columns& z, const double* factor, Index rows, double* out, Index stride);
  /// sums[codes[i]] += values[i]·factors[i], unless the code is negative. Null factors are ones.
  void (*add_by_code)(const std::int32_t* codes, Index rows, const double* values,
                      const double* factors, double* sums, Index width);
  /// out[i] += table[codes[i]]·factors[i], where a negative code stands for 0.
  void (*gather)(const std::int32_t* codes, Index rows, const double* table, const double* factors,
                 double* out, Index width);
  /// A row's value is the sum of x over its nodes. Each of those gains, in `out`, the row's weight
  /// times the deviation of that value from its level's mean.
  void (*add_deviations)(const LevelRuns& runs, const double* x, double* out, Index width);
  /// Each level loses the mean of its rows' values.
  void (*subtract_means)(const LevelRuns& runs, const double* x, double* of_level, Index width);
  /// Each node loses the weight of each of its rows times that row's level.
  void (*subtract_levels)(const LevelRuns& runs, const double* of_level, double* out, Index width);
  /// out += L·x, for the Laplacian L of these edges.
  void (*add_flows)(const Edge* edges, Index count, const double* x, double* out, Index width);
  /// x[to] += value·x[from] for each edge in turn; or, if `back`, x[from] += value·x[to] from the
  /// last to the first.
  void (*sweep)(const Edge* edges, Index count, bool back, double* x, Index width);
};

/// Rows of a generalized linear model, whose linear predictor is `link` + `offset`. `count` is a
/// multiple of kPad. A row of weight 0 may have any link.
struct FamilyRows {
  bool logit;    // The binomial. Otherwise the link is the logarithm.
  double power;  // Of the mean in the variance, for that.
  const double* link;
  const double* offset;
  const double* y;
  const double* weights;
  Index count;
};

/// The most by which a step changes the linear predictor of a row.
struct Movement {
  double toward = 0;    // In the way that fits the row better without end, if it has one.
  double against = 0;   // In any other way.
  double relative = 0;  // In either, over 1 + |η|/1000.
};

/// The results are times the rows' weights, but for `skew`.
struct FamilyKernels {
  /// Minus the first derivative of half the deviance by η, and the second or its mean. Unless it is
  /// null, `skew` gets the third over the second.
  void (*derivatives)(const FamilyRows& rows, bool expected, double* score, double* curvature,
                      double* skew);
  /// Returns their sum.
  double (*deviances)(const FamilyRows& rows, double* out);
  /// The sum of the squared residuals, each over its variance.
  double (*pearson)(const FamilyRows& rows);
  /// `toward` gets each row's own part in that member.
  void (*widen_movement)(const FamilyRows& rows, const double* step, double* toward,
                         Movement& movement);
  /// Replaces linear predictors by their means.
  void (*means)(bool logit, double* values, Index count);
};

struct Kernels {
  const char* name;
  Index lanes;  // Doubles in a vector.
  const PackKernels& pack;
  const ProductKernels& products;
  const VectorKernels& vectors;
  const BasisKernels& bases;
  const BandKernels& bands;
  const SmallKernels& small;
  const LevelKernels& levels;
  const FamilyKernels& families;
};

/// The table for this processor.
const Kernels& kernels();

}  // namespace gramfit::detail
