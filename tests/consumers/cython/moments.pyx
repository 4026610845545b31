# distutils: language = c++
cimport gramfit as gf
from cython.parallel cimport prange


cdef int stream(const double[:, ::1] X, const double[:, ::1] y, double[::1] out) except -1 nogil:
    cdef gf.Moments rows = gf.Moments(X.shape[1], 1)
    cdef gf.Moments chunk
    cdef gf.Options options
    cdef Py_ssize_t i, half = X.shape[0] // 2
    for i in range(half):
        gf.add_row(rows, X[i], y[i], 1.0)
    options.threads = 1
    chunk.update(gf.matrix(X[half:]), gf.matrix(y[half:]), options)
    rows = rows + chunk
    return gf.solve(rows, 2.0, out[1:], out[:1]) == gf.Status.ok


def stream_each(const double[:, :, ::1] X, const double[:, :, ::1] y, double[:, ::1] out):
    cdef Py_ssize_t i
    cdef int solved = 0
    for i in prange(X.shape[0], nogil=True):
        solved += stream(X[i], y[i], out[i])
    return solved


def weighted(const float[:, :] X, const float[:] y, const double[:] weights, const double[:] penalty):
    cdef gf.Options options
    cdef gf.RidgeFit fit
    with nogil:
        gf.set_intercept(options, False)
        gf.set_weights(options, gf.column(weights))
        gf.set_penalty(options, gf.column(penalty))
        fit = gf.ridge(gf.matrix32(X), gf.column32(y), 1.0, options)
    return [fit.coef(j, 0) for j in range(fit.coef.rows())]
