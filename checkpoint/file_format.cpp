#include "file_format.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <hdf5.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <mutex>
#include <system_error>
#include <utility>

namespace sidus::detail::checkpoint {
namespace {

constexpr int format_version = 1;
constexpr const char* version_attribute = "sidus_checkpoint_version";
constexpr std::string_view checksum_group = ".checksums/";

/// Lets one thread into HDF5, and keeps HDF5 from printing the errors that we report.
class hdf5_turn {
 public:
  hdf5_turn() {
    H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }
  ~hdf5_turn() { H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_); }
  hdf5_turn(const hdf5_turn&) = delete;
  hdf5_turn& operator=(const hdf5_turn&) = delete;

 private:
  static inline std::recursive_mutex lock;
  const std::lock_guard<std::recursive_mutex> held_{lock};
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
};

/// Passes on what a call of HDF5 returned. If that says it failed, throws with HDF5's innermost reason.
template <class Result>
Result checked(Result result, std::string_view trouble = "HDF5 has failed") {
  if (result >= 0) return result;
  std::string reason;
  const auto keep_first = [](unsigned depth, const H5E_error2_t* entry, void* kept) -> herr_t {
    if (depth == 0 && entry->desc != nullptr) *static_cast<std::string*>(kept) = entry->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first, &reason);
  H5Eclear2(H5E_DEFAULT);
  // After damaged metadata, HDF5 1.10 leaks a block, and at exit would print that it is in an infinite loop.
  [[maybe_unused]] static const int once = std::atexit([] { H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr); });
  throw error(fmt::format("{} ({})", trouble, reason));
}

}  // namespace

/// Owns any object of HDF5's.
class hdf5_object {
 public:
  explicit hdf5_object(hid_t id) : id_(checked(id)) {}
  hdf5_object(hdf5_object&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  hdf5_object& operator=(hdf5_object&&) = delete;
  ~hdf5_object() {
    if (id_ != H5I_INVALID_HID) H5Idec_ref(id_);
  }
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

namespace {

/// HDF5 counts its last dimension fastest.
std::array<hsize_t, max_rank> reversed(const coordinates& values, std::size_t rank) {
  std::array<hsize_t, max_rank> turned{};
  for (std::size_t d = 0; d != rank; ++d) turned[d] = values[rank - 1 - d];
  return turned;
}

hdf5_object space_of(const coordinates& extents, std::size_t rank) {
  return hdf5_object(rank == 0
                         ? H5Screate(H5S_SCALAR)
                         : H5Screate_simple(static_cast<int>(rank), reversed(extents, rank).data(), nullptr));
}

/// Booleans, complex numbers and 16-bit reals are as h5py has them.
hdf5_object type_of_element(element_class element, std::size_t bytes) {
  if (element == element_class::boolean && bytes == 1) {
    hdf5_object type(H5Tenum_create(H5T_NATIVE_INT8));
    for (const std::int8_t value : {std::int8_t{0}, std::int8_t{1}})
      checked(H5Tenum_insert(type, value != 0 ? "TRUE" : "FALSE", &value));
    return type;
  }
  if (element == element_class::complex && bytes % 2 == 0) {
    hdf5_object type(H5Tcreate(H5T_COMPOUND, bytes));
    const hdf5_object part = type_of_element(element_class::real, bytes / 2);
    checked(H5Tinsert(type, "r", 0, part));
    checked(H5Tinsert(type, "i", bytes / 2, part));
    return type;
  }
  if (element == element_class::real && bytes == 2) {
    hdf5_object type(H5Tcopy(H5T_NATIVE_FLOAT));
    checked(H5Tset_fields(type, 15, 10, 5, 0, 10));
    checked(H5Tset_size(type, bytes));
    checked(H5Tset_ebias(type, 15));
    return type;
  }
  std::vector<hid_t> candidates;
  if (element == element_class::real) candidates = {H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE, H5T_NATIVE_LDOUBLE};
  if (element == element_class::signed_integer)
    candidates = {H5T_NATIVE_INT8, H5T_NATIVE_INT16, H5T_NATIVE_INT32, H5T_NATIVE_INT64};
  if (element == element_class::unsigned_integer)
    candidates = {H5T_NATIVE_UINT8, H5T_NATIVE_UINT16, H5T_NATIVE_UINT32, H5T_NATIVE_UINT64};
  const auto found = std::ranges::find(candidates, bytes, H5Tget_size);
  return hdf5_object(found != candidates.end() ? H5Tcopy(*found) : H5Tcreate(H5T_OPAQUE, bytes));
}

std::string name_of_type(hid_t type) {
  const std::size_t bytes = H5Tget_size(type);
  const char* const order = H5Tget_order(type) == H5T_ORDER_BE ? "big-endian " : "";
  switch (H5Tget_class(type)) {
    case H5T_INTEGER:
      return fmt::format("{}{}int{}", order, H5Tget_sign(type) == H5T_SGN_NONE ? "u" : "", bytes * CHAR_BIT);
    case H5T_FLOAT: return fmt::format("{}float{}", order, bytes * CHAR_BIT);
    case H5T_ENUM: return "bool";
    case H5T_COMPOUND: return fmt::format("complex{}", bytes * CHAR_BIT);
    default: return fmt::format("records of {} bytes", bytes);
  }
}

/// In the order of the program's dimensions.
std::string describe_extents(std::span<const hsize_t> extents) {
  if (extents.empty()) return "a single value";
  return fmt::format("{} elements", fmt::join(extents.rbegin(), extents.rend(), " x "));
}

/// Makes the groups on the way to a dataset. Like all else they have no times, so equal data gives equal
/// files.
void add_groups(hid_t file, const std::string& dataset, hid_t link_options) {
  const hdf5_object options(H5Pcreate(H5P_GROUP_CREATE));
  checked(H5Pset_obj_track_times(options, false));
  for (std::size_t end = dataset.find('/'); end != std::string::npos; end = dataset.find('/', end + 1)) {
    const std::string name = dataset.substr(0, end);
    if (checked(H5Lexists(file, name.c_str(), H5P_DEFAULT)) != 0) continue;
    const hdf5_object group(H5Gcreate2(file, name.c_str(), link_options, options, H5P_DEFAULT));
  }
}

/// Makes a dataset whose room is allocated but never filled, and returns where that begins.
std::uint64_t add_dataset(hid_t file, const dataset_shape& shape) {
  const hdf5_object link_options(H5Pcreate(H5P_LINK_CREATE));
  checked(H5Pset_char_encoding(link_options, H5T_CSET_UTF8));
  add_groups(file, shape.name, link_options);
  const hdf5_object options(H5Pcreate(H5P_DATASET_CREATE));
  checked(H5Pset_alloc_time(options, H5D_ALLOC_TIME_EARLY));
  checked(H5Pset_fill_time(options, H5D_FILL_TIME_NEVER));
  checked(H5Pset_obj_track_times(options, false));
  const coordinates chunk = chunk_of(shape);
  if (chunk != shape.extents)
    checked(H5Pset_chunk(options, static_cast<int>(shape.rank), reversed(chunk, shape.rank).data()));
  const hdf5_object dataset(
      checked(H5Dcreate2(file, shape.name.c_str(), type_of_element(shape.element, shape.element_bytes),
                         space_of(shape.extents, shape.rank), link_options, options, H5P_DEFAULT),
              fmt::format("HDF5 refuses \"{}\"", shape.name)));
  if (volume(shape.extents) == 0) return 0;
  if (chunk == shape.extents) return H5Dget_offset(dataset);

  // With these options the chunks have what the HDF5 format calls an implicit index: they follow each other.
  const auto address_of = [&](const coordinates& first) {
    haddr_t address = HADDR_UNDEF;
    hsize_t bytes = 0;
    unsigned filters = 0;
    checked(
        H5Dget_chunk_info_by_coord(dataset, reversed(first, shape.rank).data(), &filters, &address, &bytes));
    return address;
  };
  coordinates counts{};
  coordinates last{};
  for (std::size_t d = 0; d != max_rank; ++d) {
    counts[d] = (shape.extents[d] + chunk[d] - 1) / chunk[d];
    last[d] = (counts[d] - 1) * chunk[d];
  }
  const haddr_t begin = address_of({});
  if (begin == HADDR_UNDEF ||
      address_of(last) != begin + (volume(counts) - 1) * volume(chunk) * shape.element_bytes)
    throw error(fmt::format("this HDF5 does not keep the chunks of \"{}\" together", shape.name));
  return begin;
}

/// More than HDF5 needs to describe the datasets and their groups.
std::size_t metadata_bytes(std::span<const dataset_shape> shapes) {
  std::size_t bytes = 8192;
  for (const dataset_shape& each : shapes)
    bytes += 2048 * static_cast<std::size_t>(1 + std::ranges::count(each.name, '/')) + 8 * each.name.size();
  return bytes;
}

/// Makes HDF5 keep a file's bytes in this vector. It holds only as much as HDF5 writes.
void keep_in_memory(hid_t access, std::vector<std::byte>& image) {
  constexpr std::size_t growth_bytes = 4096;
  checked(H5Pset_fapl_core(access, growth_bytes, false));
  H5FD_file_image_callbacks_t callbacks{};
  callbacks.image_realloc = [](void* /*old*/, std::size_t bytes, H5FD_file_image_op_t /*why*/,
                               void* kept) -> void* {
    try {
      static_cast<std::vector<std::byte>*>(kept)->resize(bytes);
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
    return static_cast<std::vector<std::byte>*>(kept)->data();
  };
  callbacks.image_free = [](void* /*bytes*/, H5FD_file_image_op_t /*why*/, void* /*kept*/) -> herr_t {
    return 0;
  };
  callbacks.udata_copy = [](void* kept) { return kept; };
  callbacks.udata_free = [](void* /*kept*/) -> herr_t { return 0; };
  callbacks.udata = &image;
  checked(H5Pset_file_image_callbacks(access, &callbacks));
}

hdf5_object open_checkpoint(const std::filesystem::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || faccessat(AT_FDCWD, path.c_str(), R_OK, AT_EACCESS) != 0)
    throw error(std::generic_category().message(errno));
  if (!S_ISREG(status.st_mode)) throw error("it is not a regular file");
  const hdf5_object access(H5Pcreate(H5P_FILE_ACCESS));
  // A checkpoint is replaced and never changed, and many parallel file systems have no locks.
  checked(H5Pset_file_locking(access, false, true));
  hdf5_object file(
      checked(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access), "it is damaged, or is not an HDF5 file"));
  constexpr std::string_view damaged = "it is damaged";
  if (checked(H5Aexists(file, version_attribute), damaged) == 0)
    throw error(fmt::format("it is not a checkpoint of Sidus: it has no attribute {}", version_attribute));
  const hdf5_object attribute(checked(H5Aopen(file, version_attribute, H5P_DEFAULT), damaged));
  if (H5Sget_simple_extent_npoints(hdf5_object(H5Aget_space(attribute))) != 1)
    throw error("it is damaged: its version is not one number");
  int version = 0;
  checked(H5Aread(attribute, H5T_NATIVE_INT, &version), damaged);
  if (version != format_version) {
    throw error(fmt::format("its format has version {}, but this release of Sidus knows only version {}",
                            version, format_version));
  }
  return file;
}

/// Opens a dataset if it has that shape and type.
hdf5_object open_dataset(hid_t file, const dataset_shape& shape) {
  const std::string damaged = fmt::format("\"{}\" is damaged", shape.name);
  for (std::size_t end = 0; end != std::string::npos;) {
    end = shape.name.find('/', end + 1);
    if (checked(H5Lexists(file, shape.name.substr(0, end).c_str(), H5P_DEFAULT), damaged) == 0)
      throw error(fmt::format("it has no dataset \"{}\"", shape.name));
  }
  hdf5_object dataset(
      checked(H5Dopen2(file, shape.name.c_str(), H5P_DEFAULT), damaged + ", or is not a dataset"));

  const hdf5_object space(checked(H5Dget_space(dataset), damaged));
  std::vector<hsize_t> extents(static_cast<std::size_t>(checked(H5Sget_simple_extent_ndims(space), damaged)));
  checked(H5Sget_simple_extent_dims(space, extents.data(), nullptr), damaged);
  const auto wanted_extents = reversed(shape.extents, shape.rank);
  if (const std::span wanted(wanted_extents.data(), shape.rank); !std::ranges::equal(extents, wanted)) {
    throw error(fmt::format("\"{}\" has another shape: {} in the file, and {} in the program", shape.name,
                            describe_extents(extents), describe_extents(wanted)));
  }
  const hdf5_object type(checked(H5Dget_type(dataset), damaged));
  if (const hdf5_object wanted = type_of_element(shape.element, shape.element_bytes);
      checked(H5Tequal(type, wanted), damaged) == 0) {
    throw error(fmt::format("\"{}\" has another type: {} in the file, and {} in the program", shape.name,
                            name_of_type(type), name_of_type(wanted)));
  }
  return dataset;
}

dataset_shape shape_of_checksum(const dataset_shape& shape) {
  return {std::string(checksum_group) + shape.name, element_class::unsigned_integer, sizeof(std::uint64_t)};
}

}  // namespace

coordinates chunk_of(const dataset_shape& shape) {
  constexpr std::size_t largest_chunk_bytes = UINT32_MAX;
  bool is_cut = false;
  bool is_one_run = true;
  for (std::size_t d = 0; d != shape.rank; ++d) {
    is_one_run = is_one_run && (!is_cut || shape.tile[d] == 1);
    is_cut = is_cut || shape.tile[d] != shape.extents[d];
  }
  const bool has_chunks = !is_one_run && volume(shape.extents) != 0 &&
                          volume(shape.tile) * shape.element_bytes <= largest_chunk_bytes;
  return has_chunks ? shape.tile : shape.extents;
}

file_layout lay_out_file(std::span<const dataset_shape> shapes) {
  constexpr hsize_t page_bytes = 4096;
  file_layout made;
  const hdf5_turn turn;
  {
    const hdf5_object access(H5Pcreate(H5P_FILE_ACCESS));
    keep_in_memory(access, made.header);
    // That release brought the implicit index. All of its metadata has checksums.
    checked(H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110));
    // The metadata all comes before the elements, which therefore take no memory.
    const std::size_t metadata = metadata_bytes(shapes);
    checked(H5Pset_meta_block_size(access, metadata));
    checked(H5Pset_alignment(access, metadata + 1, page_bytes));
    const hdf5_object options(H5Pcreate(H5P_FILE_CREATE));
    checked(H5Pset_obj_track_times(options, false));
    // HDF5 would first read a file of this name, so it is one that cannot exist.
    const hdf5_object file(H5Fcreate("/dev/null/checkpoint", H5F_ACC_TRUNC, options, access));
    const hdf5_object version(
        H5Acreate2(file, version_attribute, H5T_NATIVE_INT, space_of({}, 0), H5P_DEFAULT, H5P_DEFAULT));
    checked(H5Awrite(version, H5T_NATIVE_INT, &format_version));
    made.offsets.resize(shapes.size());
    for (std::size_t index = 0; index != shapes.size(); ++index)
      made.offsets[index].checksum = add_dataset(file, shape_of_checksum(shapes[index]));
    for (std::size_t index = 0; index != shapes.size(); ++index)
      made.offsets[index].elements = add_dataset(file, shapes[index]);
    hsize_t file_bytes = 0;
    checked(H5Fget_filesize(file, &file_bytes));
    made.file_bytes = file_bytes;
  }
  if (made.header.empty()) throw error("HDF5 has written no header");
  made.file_bytes = std::max<std::uint64_t>(made.file_bytes, made.header.size());
  return made;
}

struct file_reader::open_objects {
  struct open_dataset {
    dataset_shape shape;
    hdf5_object elements;
    hdf5_object type;
    std::uint64_t checksum;
  };
  hdf5_object file;
  std::vector<open_dataset> datasets{};
};

file_reader::file_reader(const std::filesystem::path& file, std::span<const dataset_shape> shapes) {
  const hdf5_turn turn;
  auto opened = std::make_unique<open_objects>(open_objects{open_checkpoint(file)});
  for (const dataset_shape& shape : shapes) {
    hdf5_object elements = open_dataset(opened->file, shape);
    std::uint64_t checksum = 0;
    checked(H5Dread(open_dataset(opened->file, shape_of_checksum(shape)), H5T_NATIVE_UINT64, H5S_ALL, H5S_ALL,
                    H5P_DEFAULT, &checksum),
            fmt::format("the checksum of \"{}\" is damaged", shape.name));
    opened->datasets.push_back(
        {shape, std::move(elements), type_of_element(shape.element, shape.element_bytes), checksum});
  }
  open_ = std::move(opened);
}

file_reader::~file_reader() {
  const hdf5_turn turn;
  open_.reset();
}

std::uint64_t file_reader::stored_checksum(std::size_t dataset) const {
  return open_->datasets[dataset].checksum;
}

void file_reader::read(std::size_t dataset, const tile_box& box, std::byte* packed) const {
  const auto& [shape, elements, type, checksum] = open_->datasets[dataset];
  const hdf5_turn turn;
  const hdf5_object in_file = space_of(shape.extents, shape.rank);
  if (shape.rank != 0) {
    checked(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, reversed(box.first, shape.rank).data(), nullptr,
                                reversed(box.extents, shape.rank).data(), nullptr));
  }
  checked(H5Dread(elements, type, space_of(box.extents, shape.rank), in_file, H5P_DEFAULT, packed),
          fmt::format("\"{}\" cannot be read", shape.name));
}

}  // namespace sidus::detail::checkpoint
