# distutils: language = c++
cimport gramfit as gf
from libc.stdint cimport int64_t
from libcpp.string cimport string
from libcpp.vector cimport vector


def save_each(const double[:, :] X, const double[:] y, const double[:] keys, const double[:] offset):
    """Writes a file for each estimator, into the current folder."""
    cdef gf.View x = gf.matrix(X), t = gf.column(y)
    cdef gf.Options plain, absorbing, curved, counting
    cdef gf.Search search
    cdef gf.Prior prior
    cdef gf.Lams lams
    cdef gf.GlmPenalty penalty
    cdef gf.Window window
    cdef gf.EachFit each
    cdef vector[gf.Index] first = [0], second = [1]
    search.lams = [0.5, 9.0]
    with nogil:
        absorbing.inference.absorb.push_back(gf.Data(gf.column(keys)))
        absorbing.inference.errors = gf.Errors.hc1
        absorbing.missing = gf.Missing.drop
        curved.basis = gf.Basis.smooth().on(first) + gf.Basis.polynomial(2).on(second)
        gf.set_offset(counting, gf.column(offset))
        gf.set_rows(window, 9)
        gf.save(gf.least_squares(x, t, absorbing), string(b"least_squares"))
        gf.save(gf.ridge_cv(x, t, search, plain), string(b"ridge_cv"))
        gf.save(gf.lasso(x, t, 2.0, 1.0, plain), string(b"lasso"))
        gf.save(gf.lasso_cv(x, t, search, 1.0, plain), string(b"lasso_cv"))
        gf.save(gf.bayes(x, t, prior, plain), string(b"bayes"))
        gf.save(gf.additive(x, t, lams, curved), string(b"additive"))
        gf.save(
            gf.iv(x, t, gf.Basis.linear().on(first), gf.Basis.linear().on(second), plain),
            string(b"iv"),
        )
        gf.save(gf.glm(x, t, gf.Family.poisson(), penalty, counting), string(b"glm"))
        gf.save(gf.rolling(x, t, window, each, plain), string(b"rolling"))
        gf.save(gf.grouped(x, t, gf.column(keys), each, plain), string(b"grouped"))


def predict(string path, double x, int64_t count, const char* city):
    cdef gf.LoadedFit fit = gf.load(path, 0.9)
    cdef gf.Fit whole = fit.as_fit()
    cdef vector[gf.Cell] row = vector[gf.Cell](fit.inputs().size())
    cdef gf.RowOptions options
    cdef gf.Prediction found
    row[fit.input(b"x")] = gf.Cell(x)
    row[fit.input(b"count")] = gf.Cell(count)
    row[fit.input(b"city")] = gf.Cell(city)
    with nogil:
        gf.set_band(options, gf.Band.observation)
        found = fit.predict_row(row, options)
    assert found.status == gf.Status.ok
    return found.value, found.lower, found.upper, whole.intercept[0]
