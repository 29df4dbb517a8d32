// How a handle that its layout copies becomes a message: through the program's MPI datatype, in place if that
// is one run of bytes, or else through its layout's packing functions.

#include <fmt/core.h>

#include <array>
#include <climits>

#include "starpu/data/interfaces.hpp"
#include "transfer_requests.hpp"

namespace sidus::detail::capi {
namespace {

int combiner_of(MPI_Datatype type) {
  int ignored = 0;
  int combiner = MPI_COMBINER_NAMED;
  MPI_Type_get_envelope(type, &ignored, &ignored, &ignored, &combiner);
  return combiner;
}

/// Whether the type lists consecutive bytes from 0 in their order. It may say no when it cannot easily tell.
bool is_one_run(MPI_Datatype type) {
  MPI_Count bytes = 0;
  MPI_Count first = 0;
  MPI_Count extent = 0;
  MPI_Type_size_x(type, &bytes);
  MPI_Type_get_extent_x(type, &first, &extent);
  if (first != 0 || extent != bytes) return false;
  const int combiner = combiner_of(type);
  if (combiner == MPI_COMBINER_NAMED) return true;
  if (combiner != MPI_COMBINER_DUP && combiner != MPI_COMBINER_CONTIGUOUS && combiner != MPI_COMBINER_VECTOR)
    return false;
  std::array<int, 3> numbers{};
  MPI_Aint address = 0;
  MPI_Datatype element = MPI_DATATYPE_NULL;
  const int wanted = combiner == MPI_COMBINER_VECTOR ? 3 : combiner == MPI_COMBINER_CONTIGUOUS ? 1 : 0;
  MPI_Type_get_contents(type, wanted, 0, 1, numbers.data(), &address, &element);
  const auto [blocks, block_length, stride] = numbers;
  const bool in_order = (blocks <= 1 || block_length == stride) && is_one_run(element);
  if (combiner_of(element) != MPI_COMBINER_NAMED) MPI_Type_free(&element);
  return in_order;
}

MPI_Datatype run_of_bytes(std::size_t bytes) {
  constexpr std::size_t block_bytes = std::size_t{1} << 30;
  MPI_Datatype block = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(block_bytes, MPI_BYTE, &block);
  const std::array counts{static_cast<int>(bytes / block_bytes), static_cast<int>(bytes % block_bytes)};
  const std::array<MPI_Aint, 2> offsets{0, static_cast<MPI_Aint>(bytes - bytes % block_bytes)};
  const std::array<MPI_Datatype, 2> types{block, MPI_BYTE};
  MPI_Datatype run = MPI_DATATYPE_NULL;
  MPI_Type_create_struct(2, counts.data(), offsets.data(), types.data(), &run);
  MPI_Type_commit(&run);
  MPI_Type_free(&block);
  return run;
}

class message_image final : public packed_image {
 public:
  message_image(starpu_data_handle_t handle, const datatype_functions& functions, std::size_t* bytes,
                std::atomic<std::size_t>* counter)
      : handle_(handle), functions_(functions), size_wanted_at_(bytes), counter_(counter) {}

  std::span<std::byte> pack() override {
    if (!build_datatype()) {
      if (handle_->ops->pack_data == nullptr) throw error("its layout has no pack_data, and no MPI datatype");
      by_layout_ = image_by_layout(*handle_->target);
      return counted(by_layout_->pack());
    }
    if (!is_one_run(datatype_)) {
      packed_ = std::make_unique_for_overwrite<std::byte[]>(size_);
      convert(true);
    }
    free_datatype();
    return counted(typed_bytes());
  }

  std::span<std::byte> make_room(std::size_t bytes) override {
    if (!build_datatype()) {
      if (handle_->ops->peek_data == nullptr && handle_->ops->unpack_data == nullptr)
        throw error("its layout has no peek_data or unpack_data, and no MPI datatype");
      by_layout_ = image_by_layout(*handle_->target);
      return counted(by_layout_->make_room(bytes));
    }
    if (size_ < bytes) {
      free_datatype();
      throw error(fmt::format("the message has {} bytes, but the handle's datatype has {}", bytes, size_));
    }
    size_ = bytes;
    if (is_one_run(datatype_)) {
      free_datatype();
    } else {
      packed_ = std::make_unique_for_overwrite<std::byte[]>(size_);
    }
    return counted(typed_bytes());
  }

  void unpack() override {
    if (by_layout_) return by_layout_->unpack();
    if (!packed_) return;
    convert(false);
    free_datatype();
  }

 private:
  [[nodiscard]] void* start() const {
    void* const address = handle_->pointer_on(STARPU_MAIN_RAM);
    return address != nullptr ? address : MPI_BOTTOM;
  }

  [[nodiscard]] bool build_datatype() {
    MPI_Datatype built = MPI_DATATYPE_NULL;
    const int declined = functions_.build_on_node != nullptr
                             ? functions_.build_on_node(handle_, STARPU_MAIN_RAM, &built)
                         : functions_.build != nullptr ? functions_.build(handle_, &built)
                                                       : 1;
    if (declined != 0) return false;
    if (built == MPI_DATATYPE_NULL) throw error("its datatype's builder gave 0, but no datatype");
    datatype_ = built;
    MPI_Count bytes = 0;
    MPI_Type_size_x(datatype_, &bytes);
    size_ = static_cast<std::size_t>(bytes);
    return true;
  }

  void free_datatype() {
    if (functions_.free != nullptr) functions_.free(&datatype_);
    datatype_ = MPI_DATATYPE_NULL;
  }

  /// Between the handle and the packed bytes.
  void convert(bool packs) {
    MPI_Count whole = 0;
    MPI_Type_size_x(datatype_, &whole);
    if (size_ <= INT_MAX && std::cmp_equal(whole, size_)) {
      int position = 0;
      const auto bytes = static_cast<int>(size_);
      packs ? MPI_Pack(start(), 1, datatype_, packed_.get(), bytes, &position, MPI_COMM_SELF)
            : MPI_Unpack(packed_.get(), bytes, &position, start(), 1, datatype_, MPI_COMM_SELF);
      return;
    }
    // Those count in ints, and take only whole values. A message to oneself has neither limit.
    constexpr int tag = 32'766;
    MPI_Datatype run = run_of_bytes(size_);
    if (packs) {
      MPI_Sendrecv(start(), 1, datatype_, 0, tag, packed_.get(), 1, run, 0, tag, MPI_COMM_SELF,
                   MPI_STATUS_IGNORE);
    } else {
      MPI_Sendrecv(packed_.get(), 1, run, 0, tag, start(), 1, datatype_, 0, tag, MPI_COMM_SELF,
                   MPI_STATUS_IGNORE);
    }
    MPI_Type_free(&run);
  }

  /// The bytes of the datatype, in the handle itself unless they are packed.
  [[nodiscard]] std::span<std::byte> typed_bytes() const {
    auto* const address = packed_ ? packed_.get() : static_cast<std::byte*>(start());
    if (address == nullptr && size_ != 0)
      throw error("its layout's to_pointer gave no address for its datatype");
    return {address, size_};
  }

  [[nodiscard]] std::span<std::byte> counted(std::span<std::byte> bytes) const {
    if (size_wanted_at_ != nullptr) *size_wanted_at_ = bytes.size();
    if (counter_ != nullptr) *counter_ += bytes.size();
    return bytes;
  }

  /// It may have ended by the time of the destructor.
  starpu_data_handle_t handle_;
  datatype_functions functions_;
  std::size_t* size_wanted_at_;
  std::atomic<std::size_t>* counter_;
  /// Set if the program builds no datatype.
  std::unique_ptr<packed_image> by_layout_;
  MPI_Datatype datatype_ = MPI_DATATYPE_NULL;
  std::unique_ptr<std::byte[]> packed_;
  std::size_t size_ = 0;
};

int set_datatype(int id, const datatype_functions& functions, const char* function = __builtin_FUNCTION()) {
  layer_registry& now = registered();
  if (id < STARPU_MAX_INTERFACE_ID) {
    refuse(function, fmt::format("interface {} is not one that the application has defined", id));
  }
  const std::lock_guard held(now.datatypes_lock);
  now.datatypes[id] = functions;
  return 0;
}

}  // namespace

std::unique_ptr<packed_image> make_packer(const mpi_call& call, starpu_data_handle_t handle,
                                          std::size_t* bytes, std::atomic<std::size_t>* counter) {
  datatype_functions functions;
  {
    const std::lock_guard held(call.now.registry.datatypes_lock);
    const auto found = call.now.registry.datatypes.find(handle->ops->interfaceid);
    if (found != call.now.registry.datatypes.end()) functions = found->second;
  }
  return std::make_unique<message_image>(handle, functions, bytes, counter);
}

SIDUS_BEGIN_C_API

int starpu_mpi_interface_datatype_register(starpu_data_interface_id id,
                                           starpu_mpi_datatype_allocate_func_t builder,
                                           starpu_mpi_datatype_free_func_t freer) {
  return set_datatype(id, {builder, nullptr, freer});
}

int starpu_mpi_interface_datatype_node_register(starpu_data_interface_id id,
                                                starpu_mpi_datatype_node_allocate_func_t builder,
                                                starpu_mpi_datatype_free_func_t freer) {
  return set_datatype(id, {nullptr, builder, freer});
}

int starpu_mpi_interface_datatype_unregister(starpu_data_interface_id id) { return set_datatype(id, {}); }

int starpu_mpi_datatype_register(starpu_data_handle_t handle, starpu_mpi_datatype_allocate_func_t builder,
                                 starpu_mpi_datatype_free_func_t freer) {
  return set_datatype(checked(handle).ops->interfaceid, {builder, nullptr, freer});
}

int starpu_mpi_datatype_node_register(starpu_data_handle_t handle,
                                      starpu_mpi_datatype_node_allocate_func_t builder,
                                      starpu_mpi_datatype_free_func_t freer) {
  return set_datatype(checked(handle).ops->interfaceid, {nullptr, builder, freer});
}

int starpu_mpi_datatype_unregister(starpu_data_handle_t handle) {
  return starpu_mpi_interface_datatype_unregister(checked(handle).ops->interfaceid);
}

SIDUS_END_C_API

}  // namespace sidus::detail::capi
