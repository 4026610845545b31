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
        ok, inaccurate, singular, wrong_size, out_of_range, unprepared

    cdef cppclass View:
        const void* data
        Index rows, cols, row_stride, col_stride
        Type type

    cdef cppclass Matrix:
        Index rows()
        Index cols()
        double* data()
        double& operator()(Index row, Index col)

    cdef cppclass Options:
        Precision precision
        int threads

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

    cdef cppclass RidgeFit(Fit):
        vector[double] lam

    cdef cppclass LeastSquaresFit(Fit):
        vector[double] noise_var, r2
        Matrix standard_error() except +

    RidgeFit ridge(View x, View y, double lam) except +
    RidgeFit ridge(View x, View y, double lam, const Options& options) except +
    LeastSquaresFit least_squares(View x, View y) except +
    LeastSquaresFit least_squares(View x, View y, const Options& options) except +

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
    #define GRAMFIT_ADD_ROW(m, x, nx, y, ny, w) (m).add_row({x, nx}, {y, ny}, w)
    #define GRAMFIT_SOLVE(m, lam, c, nc, b, nb) (m).solve(lam, {c, nc}, {b, nb})
    """
    void set_intercept "GRAMFIT_SET_INTERCEPT"(Options& options, bool intercept)
    void set_weights "GRAMFIT_SET_WEIGHTS"(Options& options, View weights)
    void set_penalty "GRAMFIT_SET_PENALTY"(Options& options, View penalty)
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
