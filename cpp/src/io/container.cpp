#include "io/container.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <gramfit/errors.hpp>
#include <gramfit/stored.hpp>
#include <msgpack/null_visitor.hpp>
#include <msgpack/pack.hpp>
#include <msgpack/unpack.hpp>
#include <numeric>

#include "runtime/buffer.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "arrays are stored as they lie");

// What follows the first byte, up to the version; and what comes before the checksum.
constexpr std::string_view kOpening =
    "\xA6"
    "format\xABgramfit.fit\xA7version";
constexpr std::string_view kClosing =
    "\xA5"
    "crc32\xC4\x04";
constexpr std::size_t kChecksumBytes = 4;
constexpr std::size_t kDeepestNesting = 200;
// An extension holds less than 4 GB, so a larger matrix is a list of blocks of so many values.
constexpr Index kBlockValues = Index{1} << 27;

enum Extension : std::uint8_t { kVector = 1, kMatrix, kMaskedMatrix, kCustomBasis };
using MatrixShape = std::array<std::int64_t, 2>;

// That of zlib, eight bytes at a time.
std::uint32_t crc32(std::string_view bytes) {
  static const auto kTables = [] {
    std::array<std::array<std::uint32_t, 256>, 8> tables{};
    for (std::uint32_t byte = 0; byte < 256; ++byte) {
      std::uint32_t rest = byte;
      for (auto& table : tables) {
        for (int bit = 0; bit < 8; ++bit) rest = rest >> 1U ^ (rest % 2 * 0xEDB88320U);
        table[byte] = rest;
      }
    }
    return tables;
  }();
  std::uint32_t crc = ~0U;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data(), 8);
    word ^= std::exchange(crc, 0);
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) crc ^= kTables[7 - i][word >> (8 * i) & 0xFFU];
  }
  for (const char byte : bytes) crc = crc >> 8U ^ kTables[0][(crc ^ byte) & 0xFFU];
  return ~crc;
}

bool is_plus_zero(double value) { return std::bit_cast<std::uint64_t>(value) == 0; }

class FileWriter {
 public:
  explicit FileWriter(List* customs) : customs_(customs) {}

  void write(const char* data, std::size_t size) { bytes.append(data, size); }

  void add(const Value& value) {
    if (++depth_ > kDeepestNesting)
      refuse("the basis is nested too deeply to be stored; flatten it");
    std::visit([this](const auto& data) { add_data(data); }, value.data);
    --depth_;
  }

  void add_fields(const Record& record) {
    for (const Field& field : record) {
      add_data(field.name);
      add(field.value);
    }
  }

  std::string bytes;
  msgpack::packer<FileWriter> packer{*this};

 private:
  static std::uint32_t counted(std::size_t size) {
    if (size >= std::numeric_limits<std::uint32_t>::max())
      refuse("a part of the fit has the size ", size, ", which no file can hold; split the job");
    return static_cast<std::uint32_t>(size);
  }
  void append(const void* data, std::size_t size) { write(static_cast<const char*>(data), size); }

  void add_data(std::monostate /*null*/) { packer.pack_nil(); }
  void add_data(bool flag) { flag ? packer.pack_true() : packer.pack_false(); }
  void add_data(std::int64_t whole) { packer.pack_int64(whole); }
  void add_data(std::uint64_t whole) { packer.pack_uint64(whole); }
  // Some versions of pack_double write a whole number as an integer, and lose the sign of a zero.
  void add_data(double number) {
    const std::size_t tag = bytes.size();
    packer.pack_fix_uint64(std::bit_cast<std::uint64_t>(number));
    bytes[tag] = '\xCB';
  }
  void add_data(const std::string& words) {
    packer.pack_str(counted(words.size())).pack_str_body(words.data(), words.size());
  }
  void add_data(const std::vector<double>& values) {
    packer.pack_ext(counted(8 * values.size()), kVector);
    append(values.data(), 8 * values.size());
  }
  void add_data(const std::vector<Index>& values) {
    packer.pack_array(counted(values.size()));
    for (const Index value : values) packer.pack_int64(value);
  }
  void add_data(const Matrix& matrix) {
    const Index rows = matrix.rows();
    const Index step = std::max<Index>(1, kBlockValues / std::max<Index>(1, matrix.cols()));
    if (rows <= step || matrix.size() == 0) return add_block(matrix.data(), {rows, matrix.cols()});
    packer.pack_array(counted(divide_up(rows, step)));
    for (Index first = 0; first < rows; first += step)
      add_block(matrix.data() + first * matrix.cols(),
                {std::min(step, rows - first), matrix.cols()});
  }
  void add_data(const Basis::Function& /*function*/) { refuse_field("function"); }
  void add_data(const List& list) {
    packer.pack_array(counted(list.size()));
    for (const Value& item : list) add(item);
  }
  void add_data(const Record& record) {
    const auto is_function = [](const Field& field) {
      return std::holds_alternative<Basis::Function>(field.value.data);
    };
    if (std::ranges::none_of(record, is_function)) {
      packer.pack_map(counted(record.size()));
      return add_fields(record);
    }
    if (customs_ == nullptr)
      refuse(
          "the basis holds a Custom function, which is code, and a file holds none; compute those "
          "features as columns of X, or in Python pickle the fit");
    const std::uint32_t place = counted(customs_->size());
    customs_->push_back({record});
    packer.pack_ext(sizeof place, kCustomBasis);
    append(&place, sizeof place);
  }

  // Triangular roots and the paths of the lasso are mostly zeros.
  void add_block(const double* data, MatrixShape shape) {
    const std::span values(data, shape[0] * shape[1]);
    const std::size_t zeros = std::ranges::count_if(values, is_plus_zero);
    std::string mask(divide_up(std::ssize(values), 8), '\0');
    if (8 * zeros <= mask.size()) {
      packer.pack_ext(counted(sizeof shape + values.size_bytes()), kMatrix);
      append(shape.data(), sizeof shape);
      return append(data, values.size_bytes());
    }
    packer.pack_ext(counted(sizeof shape + mask.size() + 8 * (values.size() - zeros)),
                    kMaskedMatrix);
    append(shape.data(), sizeof shape);
    for (std::size_t i = 0; i < values.size(); ++i)
      mask[i / 8] = static_cast<char>(mask[i / 8] | (is_plus_zero(values[i]) ? 0 : 1 << i % 8));
    bytes += mask;
    for (const double& value : values) {
      if (!is_plus_zero(value)) append(&value, 8);
    }
  }

  List* customs_;
  std::size_t depth_ = 0;
};

// The library calls it for each thing that it parses. No length that the bytes claim is allocated
// before what it counts has been read.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is how the library is told.
class FileReader : public msgpack::null_visitor {
 public:
  FileReader(std::size_t size, const List& customs) : size_(size), customs_(customs) {}

  bool visit_nil() { return add({}); }
  bool visit_boolean(bool flag) { return add({flag}); }
  bool visit_positive_integer(std::uint64_t whole) {
    return std::in_range<std::int64_t>(whole) ? add({static_cast<std::int64_t>(whole)})
                                              : add({whole});
  }
  bool visit_negative_integer(std::int64_t whole) { return add({whole}); }
  bool visit_float32(float number) { return add({double{number}}); }
  bool visit_float64(double number) { return add({number}); }
  bool visit_str(const char* words, std::uint32_t size) {
    return add({size > 0 ? std::string(words, size) : std::string()});
  }
  bool visit_bin(const char* /*checksum*/, std::uint32_t /*size*/) { return add({}); }
  bool visit_ext(const char* data, std::uint32_t size) {
    if (size == 0) return false;
    const std::string_view body(data + 1, size - 1);
    if (data[0] == kMatrix || data[0] == kMaskedMatrix) return add_matrix(body, data[0] != kMatrix);
    if (std::uint32_t place = 0; data[0] == kCustomBasis && body.size() == sizeof place) {
      std::memcpy(&place, body.data(), sizeof place);
      return place < customs_.size() && add(customs_[place]);
    }
    if (data[0] != kVector || body.size() % 8 != 0) return false;
    std::vector<double> values(body.size() / 8);
    std::ranges::copy(body, reinterpret_cast<char*>(values.data()));
    return add({std::move(values)});
  }
  bool start_array(std::uint32_t /*count*/) { return open({List()}); }
  bool start_map(std::uint32_t /*count*/) { return open({Record()}); }
  bool end_array() { return close(); }
  bool end_map() { return close(); }
  void insufficient_bytes(std::size_t /*parsed*/, std::size_t /*failed*/) { cut_short = true; }

  Value whole_file;
  bool cut_short = false;

 private:
  struct Open {
    Value value;
    bool has_key = false;
  };

  bool open(Value empty) {
    open_.push_back({std::move(empty)});
    return open_.size() <= kDeepestNesting + 2;
  }
  bool close() {
    Value done = std::move(open_.back().value);
    open_.pop_back();
    return add(std::move(done));
  }

  bool add(Value value) {
    if (open_.empty()) {
      whole_file = std::move(value);
      return true;
    }
    auto* record = std::get_if<Record>(&open_.back().value.data);
    auto* key = std::get_if<std::string>(&value.data);
    if (record == nullptr) {
      std::get<List>(open_.back().value.data).push_back(std::move(value));
    } else if (std::exchange(open_.back().has_key, !open_.back().has_key)) {
      record->back().value = std::move(value);
    } else {
      if (key == nullptr) return false;
      record->push_back({std::move(*key), {}});
    }
    return true;
  }

  bool add_matrix(std::string_view body, bool masked) {
    MatrixShape shape{};
    if (body.size() < sizeof shape) return false;
    std::memcpy(shape.data(), body.data(), sizeof shape);
    body.remove_prefix(sizeof shape);
    // The long side of an empty matrix is that of some other in the file.
    if (std::ranges::min(shape) < 0 || std::cmp_greater(std::ranges::max(shape), 8 * size_) ||
        cells(shape[0], shape[1]) > 8 * static_cast<double>(body.size()))
      return false;
    const Index count = shape[0] * shape[1];
    const std::string_view mask = body.substr(0, masked ? divide_up(count, 8) : 0);
    body.remove_prefix(mask.size());
    const auto is_stored = [&](Index i) { return (mask[i / 8] >> i % 8 & 1) != 0; };
    Index stored = count;
    for (Index i = 0; i < count && masked; ++i) stored -= is_stored(i) ? 0 : 1;
    if (std::ssize(body) != 8 * stored) return false;
    Matrix matrix(shape[0], shape[1]);
    if (!masked) std::ranges::copy(body, reinterpret_cast<char*>(matrix.data()));
    for (Index i = 0, next = 0; i < count && masked; ++i) {
      if (is_stored(i)) std::memcpy(matrix.data() + i, &body[8 * next++], 8);
    }
    return add({std::move(matrix)});
  }

  std::size_t size_;
  const List& customs_;
  std::vector<Open> open_;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

std::string checksum_of(std::string_view file) {
  const std::uint32_t crc = crc32(file.substr(0, file.size() - kChecksumBytes));
  return {reinterpret_cast<const char*>(&crc), kChecksumBytes};
}

[[noreturn]] void refuse_bytes(const std::string& source, const std::string& cause) {
  refuse(source, " is damaged: ", cause, "; restore it from a copy");
}

}  // namespace

void seal_file(std::string& bytes) {
  bytes.replace(bytes.size() - kChecksumBytes, kChecksumBytes, checksum_of(bytes));
}

std::string pack_file(const Record& fields, List* customs) {
  FileWriter writer(customs);
  writer.packer.pack_map(fields.size() + 3);
  writer.bytes += kOpening;
  writer.packer.pack_int(kFormatVersion);
  writer.add_fields(fields);
  writer.bytes.append(kClosing).append(kChecksumBytes, '\0');
  seal_file(writer.bytes);
  return std::move(writer.bytes);
}

void refuse_damaged(const std::string& source, const std::invalid_argument& error) {
  const std::string cause = error.what();
  if (dynamic_cast<const TooLarge*>(&error) != nullptr)
    throw TooLarge(join(source, " is damaged, or too large for this machine: ", cause));
  constexpr std::string_view kSaid = "is damaged: ";
  const std::size_t said = cause.find(kSaid);
  refuse_bytes(source, cause.substr(said == std::string::npos ? 0 : said + kSaid.size()));
}

Value unpack_file(std::string_view bytes, const std::string& source, const List& customs) {
  const std::size_t at_version = 1 + kOpening.size();
  if (!bytes.empty() &&
      ((bytes[0] & 0xF0) != 0x80 || !kOpening.starts_with(bytes.substr(1, kOpening.size()))))
    refuse(source, " is not a saved gramfit fit; give a file that a fit's save wrote");
  // With one wrong byte, the closing still shows that the end of the file is there.
  const std::size_t tail = kClosing.size() + kChecksumBytes;
  const bool closed = bytes.size() > at_version + tail &&
                      std::inner_product(kClosing.begin(), kClosing.end(), bytes.end() - tail, 0,
                                         std::plus(), std::not_equal_to()) <= 1;
  const bool sealed = closed && bytes.ends_with(checksum_of(bytes));
  const int version = bytes.size() > at_version ? bytes[at_version] & 0xFF : kFormatVersion;
  if (version > kFormatVersion)
    refuse(source, " has format version ", version, ", which is newer than this release's ",
           kFormatVersion, sealed ? "" : ", unless it is damaged", "; upgrade gramfit");
  if (closed && !sealed) refuse_bytes(source, "its checksum is wrong");
  FileReader reader(bytes.size(), customs);
  std::size_t parsed = 0;
  const bool whole = msgpack::parse(bytes.data(), bytes.size(), parsed, reader);
  if (reader.cut_short && !closed)
    refuse(source, " is truncated after ", bytes.size(), " bytes; restore it from a copy");
  if (!whole || !closed || parsed != bytes.size()) refuse_bytes(source, "it is not well formed");
  if (version < kFormatVersion) refuse_bytes(source, join("no fit has format version ", version));
  return std::move(reader.whole_file);
}

}  // namespace gramfit::detail
