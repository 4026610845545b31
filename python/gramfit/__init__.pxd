# The C++ library for Cython. Nothing here needs the GIL. The headers state shapes and ownership.
# std::invalid_argument arrives as ValueError.

cimport cython
from libc.stdint cimport int64_t
from libcpp cimport bool
from libcpp.string cimport string
from libcpp.vector cimport vector


cdef extern from "gramfit/gramfit.hpp" namespace "gramfit" nogil:
    ctypedef int64_t Index

    cdef enum class Type(unsigned char):
        float64, float32

    cdef enum class Precision(unsigned char):
        automatic, standard, extended

    cdef enum class Status(unsigned char):
        ok, inaccurate, singular, wrong_size, out_of_range, unprepared, unseen_level

    cdef enum class Missing(unsigned char):
        drop  # The default has a name that Cython keeps for itself.

    cdef enum class Errors(unsigned char):
        classical, hc0, hc1, hc2, hc3, clustered, newey_west, driscoll_kraay, jackknife, usual

    cdef enum class Validation(unsigned char):
        leave_one_out, generalized, folds

    cdef enum class Band(unsigned char):
        curve, observation

    cdef cppclass View:
        const void* data
        Index rows, cols, row_stride, col_stride
        Type type

    cdef cppclass Matrix:
        Index rows()
        Index cols()
        double* data()
        double& operator()(Index row, Index col)

    cdef cppclass Data:
        Data()
        Data(const View& whole)

    cdef cppclass Basis:
        @staticmethod
        Basis linear() except +
        @staticmethod
        Basis constant() except +
        @staticmethod
        Basis polynomial(int degree) except +
        @staticmethod
        Basis gaussian(View centers, double width) except +
        @staticmethod
        Basis sigmoid(const vector[double]& centers, double width) except +
        @staticmethod
        Basis fourier(double period, int harmonics) except +
        @staticmethod
        Basis bspline(const vector[double]& knots, int degree) except +
        @staticmethod
        Basis smooth() except +
        @staticmethod
        Basis categorical() except +
        Basis on(const vector[Index]& columns) except +
        Basis shrunk() except +
        Basis operator+(const Basis& right) except +
        Basis operator*(const Basis& right) except +

    cdef cppclass Inference:
        Errors errors
        vector[Data] clusters, absorb
        Index lags

    cdef cppclass Bounds:
        vector[double] lower, upper

    cdef cppclass Options:
        Basis basis
        Precision precision
        int threads
        Missing missing
        Inference inference
        Bounds bounds

    cdef cppclass Search:
        vector[double] lams
        Validation method
        Index folds
        bool per_target

    cdef cppclass Prior:
        vector[double] noise_var, prior_var

    cdef cppclass Lams:
        void push_back(double lam) except +

    cdef cppclass Family:
        @staticmethod
        Family binomial()
        @staticmethod
        Family poisson()
        @staticmethod
        Family gamma()
        @staticmethod
        Family tweedie(double power)

    cdef cppclass GlmPenalty:
        double lam, l1_ratio
        Lams lams

    cdef cppclass EachFit:
        double lam
        bool standard_errors

    cdef cppclass Window:
        pass

    cdef cppclass Report:
        Index rank
        double condition, error
        string precision
        int refinements, threads
        vector[Index] dependent
        bool accurate()

    cdef cppclass Fit:
        Matrix coef
        vector[double] intercept, rss
        Report report
        Matrix predict(View x) except +
        Matrix predict(View x, const Options& options) except +
        Matrix predict_with_effects(View x, const vector[Data]& factors) except +

    cdef cppclass RidgeFit(Fit):
        vector[double] lam

    cdef cppclass RidgeCVFit(RidgeFit):
        vector[double] lams
        Matrix scores, path
        bool at_edge

    cdef cppclass LassoFit(Fit):
        vector[double] lam

    cdef cppclass LassoCVFit(LassoFit):
        vector[double] lams
        Matrix scores, path
        bool at_edge

    cdef cppclass GaussianFit(Fit):
        vector[double] noise_var
        Matrix cov() except +
        Matrix standard_error() except +
        Matrix pvalues() except +
        Matrix predict_std(View x, Band band) except +

    cdef cppclass LeastSquaresFit(GaussianFit):
        vector[double] r2

    cdef cppclass IvFit(LeastSquaresFit):
        vector[double] first_stage_f

    cdef cppclass Posterior(GaussianFit):
        vector[double] prior_var, lam, log_evidence

    cdef cppclass AdditiveFit(GaussianFit):
        Matrix lams
        vector[double] edf
        bool converged

    cdef cppclass GlmFit(AdditiveFit):
        double deviance, dispersion
        vector[Index] separated

    cdef cppclass ManyFits:
        Matrix coef, intercept, rss, standard_error

    cdef cppclass RollingFits(ManyFits):
        Matrix predict(View x, Index lag) except +

    cdef cppclass GroupedFits(ManyFits):
        vector[Index] first_rows
        Matrix predict(View x, View by) except +

    RidgeFit ridge(View x, View y, double lam) except +
    RidgeFit ridge(View x, View y, double lam, const Options& options) except +
    LeastSquaresFit least_squares(View x, View y) except +
    LeastSquaresFit least_squares(View x, View y, const Options& options) except +
    RidgeCVFit ridge_cv(View x, View y, const Search& search, const Options& options) except +
    LassoFit lasso(View x, View y, double lam, double l1_ratio, const Options& options) except +
    LassoCVFit lasso_cv(
        View x, View y, const Search& search, double l1_ratio, const Options& options
    ) except +
    Posterior bayes(View x, View y, const Prior& prior, const Options& options) except +
    AdditiveFit additive(View x, View y, const Lams& lams, const Options& options) except +
    IvFit iv(
        View x, View y, const Basis& endogenous, const Basis& instruments, const Options& options
    ) except +
    GlmFit glm(
        View x, View y, Family family, const GlmPenalty& penalty, const Options& options
    ) except +
    RollingFits rolling(
        View x, View y, const Window& window, const EachFit& each, const Options& options
    ) except +
    GroupedFits grouped(View x, View y, View by, const EachFit& each, const Options& options) except +

    cdef cppclass Cell:
        Cell()
        Cell(double number)
        Cell(int64_t number)
        Cell(const char* level)

    cdef cppclass Input:
        string name, derived

    cdef cppclass RowOptions:
        Index target
        double weight

    cdef cppclass Prediction:
        Status status
        double value, deviation, lower, upper

    cdef cppclass LoadedFit:
        const vector[Input]& inputs()
        Index input(const string& name) except +
        Prediction predict_row(const vector[Cell]& row)
        Prediction predict_row(const vector[Cell]& row, const RowOptions& options)
        Fit as_fit "as<gramfit::Fit>"() except +
        size_t scratch_size()

    LoadedFit load(const string& path) except +
    LoadedFit load(const string& path, double level) except +

    cdef cppclass Moments:
        Moments() except +
        Moments(Index features, Index targets) except +
        Moments(Index features, Index targets, Precision precision) except +
        void update(View x, View y) except +
        void update(View x, View y, const Options& options) except +
        void decay(double factor) except +
        Moments operator+(const Moments& right) except +
        RidgeFit ridge(double lam) except +
        RidgeFit ridge(double lam, const Options& options) except +
        LeastSquaresFit least_squares() except +
        LeastSquaresFit least_squares(const Options& options) except +
        double count()
        double total_weight()


cdef extern from * nogil:
    """
    #define GRAMFIT_SET_INTERCEPT(options, value) ((options).intercept = (value))
    #define GRAMFIT_SET_WEIGHTS(options, value) ((options).weights = (value))
    #define GRAMFIT_SET_PENALTY(options, value) ((options).penalty = (value))
    #define GRAMFIT_SET_OFFSET(options, value) ((options).offset = (value))
    #define GRAMFIT_SET_STANDARDIZE(options, value) ((options).standardize = (value))
    #define GRAMFIT_SET_ROWS(window, value) ((window).rows = (value))
    #define GRAMFIT_SET_BAND(options, value) ((options).band = (value))
    #define GRAMFIT_SET_SCRATCH(options, values) ((options).scratch = (values))
    template <class T>
    void gramfit_save(const T& fit, const std::string& path) { gramfit::save(fit, path); }
    #define GRAMFIT_ADD_ROW(m, x, nx, y, ny, w) (m).add_row({x, size_t(nx)}, {y, size_t(ny)}, w)
    #define GRAMFIT_SOLVE(m, lam, c, nc, b, nb) (m).solve(lam, {c, size_t(nc)}, {b, size_t(nb)})
    """
    void set_intercept "GRAMFIT_SET_INTERCEPT"(Options& options, bool intercept)
    void set_weights "GRAMFIT_SET_WEIGHTS"(Options& options, View weights)
    void set_penalty "GRAMFIT_SET_PENALTY"(Options& options, View penalty)
    void set_offset "GRAMFIT_SET_OFFSET"(Options& options, View offset)
    void set_standardize "GRAMFIT_SET_STANDARDIZE"(Options& options, bool standardize)
    void set_rows "GRAMFIT_SET_ROWS"(Window& window, Index rows)
    void set_band "GRAMFIT_SET_BAND"(RowOptions& options, Band band)
    void set_scratch "GRAMFIT_SET_SCRATCH"(RowOptions& options, vector[double]& scratch)
    void save "gramfit_save"[T](const T& fit, const string& path) except +
    Status _add_row "GRAMFIT_ADD_ROW"(Moments&, const double*, size_t, const double*, size_t, double)
    Status _solve "GRAMFIT_SOLVE"(Moments&, double, double*, size_t, double*, size_t)


cdef inline View _view(
    const void* data, Index rows, Index cols, Index row_stride, Index col_stride, Type type
) noexcept nogil:
    cdef View result
    result.data, result.type = data, type
    result.rows, result.cols = rows, cols
    result.row_stride, result.col_stride = row_stride, col_stride
    return result


# Views of typed memoryviews, in any layout. They copy nothing.

@cython.boundscheck(False)
cdef inline View matrix(const double[:, :] a) noexcept nogil:
    return _view(&a[0, 0], a.shape[0], a.shape[1], a.strides[0], a.strides[1], Type.float64)

@cython.boundscheck(False)
cdef inline View column(const double[:] a) noexcept nogil:
    return _view(&a[0], a.shape[0], 1, a.strides[0], 0, Type.float64)

@cython.boundscheck(False)
cdef inline View matrix32(const float[:, :] a) noexcept nogil:
    return _view(&a[0, 0], a.shape[0], a.shape[1], a.strides[0], a.strides[1], Type.float32)

@cython.boundscheck(False)
cdef inline View column32(const float[:] a) noexcept nogil:
    return _view(&a[0], a.shape[0], 1, a.strides[0], 0, Type.float32)


# Moments::add_row and Moments::solve, which never allocate or throw.

@cython.boundscheck(False)
cdef inline Status add_row(
    Moments& moments, const double[::1] x, const double[::1] y, double weight
) noexcept nogil:
    return _add_row(moments, &x[0], x.shape[0], &y[0], y.shape[0], weight)

@cython.boundscheck(False)
cdef inline Status solve(
    Moments& moments, double lam, double[::1] coef, double[::1] intercept
) noexcept nogil:
    return _solve(moments, lam, &coef[0], coef.shape[0], &intercept[0], intercept.shape[0])
