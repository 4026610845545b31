// The whole library. It needs no Eigen; <gramfit/eigen.hpp> adds the adapters.
#pragma once

#include <gramfit/basis.hpp>
#include <gramfit/config.hpp>
#include <gramfit/data.hpp>
#include <gramfit/errors.hpp>
#include <gramfit/estimators.hpp>
#include <gramfit/fits.hpp>
#include <gramfit/glm.hpp>
#include <gramfit/halfmoon.hpp>
#include <gramfit/instruments.hpp>
#include <gramfit/many.hpp>
#include <gramfit/matrix.hpp>
#include <gramfit/moments.hpp>
#include <gramfit/options.hpp>
#include <gramfit/row_source.hpp>
#include <gramfit/saved.hpp>
