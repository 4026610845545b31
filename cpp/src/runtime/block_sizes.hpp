// Every size by which work is cut up, with its reason. None depends on the number of threads, since
// the order of additions follows from them. The kernels include this file, so it holds no code.
#pragma once

#include <gramfit/export.hpp>

namespace gramfit::detail::blocking {

// Passes over the rows.

/// Rows of a block. Sums within one are plain, so this also bounds their rounding.
constexpr Index kRows = 256;
/// Many targets do little arithmetic for their size, so this many values of them must stay in
/// cache.
constexpr Index kTargetValues = Index{1} << 15;
/// Many features shorten a block only where it would pass 16 MB.
constexpr Index kBlockValues = Index{1} << 21;
/// A slab is the run of blocks that one task takes. There should be enough slabs to balance the
/// threads, each long enough to pay for merging and short enough to be added in order.
constexpr Index kFewestSlabs = 32;
constexpr Index kFewestSlabBlocks = 4;
constexpr Index kMostSlabBlocks = 32;
/// Structured rows do little arithmetic for the size of their sums. Their slabs grow until they
/// take this many cycles for each sum, as long as this many slabs are left.
constexpr double kCyclesPerSum = 48;
constexpr Index kFewestLongSlabs = 4;
/// A block that takes this long is worth a task of its own.
constexpr double kCyclesOfASlab = 20e3;
/// Partial sums that are added in order before their total moves up the tree.
constexpr int kTreeFanIn = 16;
/// Rows that are read for their residuals, and again for Φᵀr while they are in the first cache.
constexpr Index kRowsInCache = 16;
/// Rows that are sorted into their folds at a time, at 8 bytes each.
constexpr Index kFoldWindowRows = Index{1} << 17;

// The Gram matrix.

/// Up to here, vectors down the rows beat the padded panels.
constexpr Index kNarrowFeatures = 48;
constexpr Index kNarrowColumns = 72;
/// From here a Gram matrix for each thread leaves the cache, so the threads take tiles of one.
constexpr Index kSharedFeatures = 640;
/// The packed rows that all those tiles read, which should stay in the last cache.
constexpr Index kSharedBytes = Index{16} << 20;
/// From this many targets, and half as many as there are features, vectors run along the targets.
constexpr Index kFewestManyTargets = 12;
/// The targets of one task, and the rows below which it takes fewer so that there are more tasks.
constexpr Index kMostTargets = 1024;
constexpr Index kSlabOfTargets = 512;
/// Columns of a wide design that are read at a time: few enough to stay in cache, and enough that
/// each row of a row-major one gives whole runs of cache lines.
constexpr Index kWidePiece = 64;
/// Up to this many rows of a wide design, each thread can have an N × N matrix of its own.
constexpr Index kWideRowsApart = 512;

// Matrix products and factors.

/// The side of one task's square of a product. It is a multiple of every register tile's sides, and
/// at this size packing the factors costs under a tenth of the time.
constexpr Index kTile = 192;
constexpr Index kExtendedTile = 48;
/// The length of the inner dimension that is packed at a time.
constexpr Index kDepth = 256;
/// Bytes of the left factor that stay in the second cache while all of the right one goes by: for
/// processors with AVX-512, which have 1 MB or more of it, and for the others.
constexpr Index kResidentBytesAvx512 = 384 * 1024;
constexpr Index kResidentBytes = 192 * 1024;
/// Below this order, packing costs a factorisation more than a product saves.
constexpr Index kLeaf = 24;
/// Rows of a double-double elimination step that one task takes.
constexpr Index kEliminationRows = 128;
/// Two groups of this many columns stay in cache while Jacobi rotates all their pairs.
constexpr Index kJacobiGroup = 32;
/// From this order, reducing to a tridiagonal matrix is at least twice as fast as Jacobi.
constexpr Index kFewestForTridiagonal = 64;
/// Householder reflections that update the trailing matrix together. More make each one dearer.
constexpr Index kReflections = 32;
/// Tasks of a symmetric matrix's product with a vector, each of which has a result to add up.
constexpr Index kSymmetricParts = 8;
/// Rows that are transposed together, so that each cache line is read once.
constexpr Index kTranspose = 32;

// Results.

/// Rows of a covariance, and values of a sample, that are formed between two polls.
constexpr Index kCovarianceRows = 2 * kTile;
constexpr Index kSampleValues = Index{1} << 18;

// Additive models.

/// A random effect with more levels is eliminated. From about here that beats factoring them.
constexpr Index kMostDenseLevels = 64;
/// From here one factor takes milliseconds, and a search for λ would take hundreds of them.
constexpr Index kMostSearchedAxes = 400;
/// The levels of an eliminated term that are multiplied at a time.
constexpr Index kLevelStrip = 2048;
/// So many products in double-double take about as long as a small search for λ.
constexpr double kCheapExtendedProducts = 2e5;

// Rolling and grouped fits.

/// Targets that share one factor. By then the features' part of the work is under a tenth.
constexpr Index kSharingTargets = 32;
/// The sums of a chunk of windows, which stay in the second-level cache.
constexpr Index kChunkSums = 16'384;
/// The rows of a task: enough to pay for its tables, which take about 20 µs to set up.
constexpr Index kRollingRows = 8192;
constexpr Index kGroupedRows = 32'768;
constexpr Index kFewestRollingTasks = 16;
/// From about 100 features the lanes' tables leave the cache, and each fit is faster on its own.
constexpr Index kMostLaneFeatures = 104;
/// The longest window that is fitted on its own where double-double falls short.
constexpr Index kLongestRefit = 4096;

/// The values that a thread prepares before they are added to the sums of their levels.
constexpr Index kScatteredValues = 32'768;

}  // namespace gramfit::detail::blocking
