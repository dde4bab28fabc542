// The allocators, and the operators that make tensors and views.
#include "shim.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/Resize.h>

namespace npu {
namespace {

constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

void release(void *memory) {
    eager_release(static_cast<eager_memory *>(memory));
}

c10::DataPtr own(eager_memory *memory, c10::Device device) {
    return {memory ? eager_memory_data(memory) : nullptr, memory, release, device};
}

struct DeviceAllocator final : c10::DeviceAllocator {
    c10::DataPtr allocate(size_t n_bytes) override {
        c10::Device device(kNpu, current_device());
        struct eager_stream *stream = current_stream(device);
        eager_memory *memory = nullptr;
        if (n_bytes)
            EAGER(allocate, stream, n_bytes, &memory);
        return own(memory, device);
    }
    void copy_data(void *to, const void *from, size_t n_bytes) const override {
        copy_bytes({kNpu, current_device()}, to, from, n_bytes);
    }
    void recordStream(const c10::DataPtr &data, c10::Stream stream) override {
        if (eager_memory *memory = allocation_of(data))
            EAGER(record_stream, memory, stream_of(stream));
    }
    bool initialized() override {
        return true;
    }
    void emptyCache(c10::MempoolId_t) override {
        eager_empty_cache();
    }
    void resetAccumulatedStats(c10::DeviceIndex index) override {
        eager_reset_totals(index);
    }
    void resetPeakStats(c10::DeviceIndex index) override {
        eager_reset_peaks(index);
    }

    c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex index) override {
        c10::CachingDeviceAllocator::DeviceStats stats;
        auto fill = [index](c10::CachingAllocator::StatArray &array, enum eager_count which) {
            eager_tally tally = eager_count(index, which);
            array[0].current = tally.current;
            array[0].peak = tally.peak;
            array[0].allocated = tally.added;
            array[0].freed = tally.removed;
        };
        fill(stats.allocated_bytes, EAGER_ALLOCATED_BYTES);
        fill(stats.active_bytes, EAGER_ALLOCATED_BYTES);
        fill(stats.reserved_bytes, EAGER_RESERVED_BYTES);
        fill(stats.allocation, EAGER_ALLOCATIONS);
        fill(stats.active, EAGER_ALLOCATIONS);
        fill(stats.segment, EAGER_SEGMENTS);
        stats.num_device_alloc = stats.segment[0].allocated;
        stats.num_device_free = stats.segment[0].freed;
        stats.num_ooms = eager_count(index, EAGER_FAILED_ALLOCATIONS).added;
        return stats;
    }
    std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex index) override {
        std::pair<size_t, size_t> free_and_total;
        EAGER(memory_info, index, &free_and_total.first, &free_and_total.second);
        return free_and_total;
    }
};

struct PinnedAllocator final : c10::Allocator {
    c10::DataPtr allocate(size_t n_bytes) override {
        eager_memory *memory = nullptr;
        EAGER(allocate_pinned, current_device(), n_bytes, &memory);
        return own(memory, c10::kCPU);
    }
    void copy_data(void *to, const void *from, size_t n_bytes) const override {
        default_copy_data(to, from, n_bytes);
    }
};

template <typename T> using Maybe = std::optional<T>;

c10::Device device_for(Maybe<c10::Layout> layout, Maybe<c10::Device> device,
                       Maybe<bool> is_pinned) {
    TORCH_CHECK(c10::layout_or_default(layout) == c10::kStrided, "NPU tensors must be strided");
    TORCH_CHECK(!c10::pinned_memory_or_default(is_pinned), "Only dense CPU tensors can be pinned");
    return device.value_or(kNpu);
}

Tensor empty_in_format(at::IntArrayRef sizes, Maybe<at::ScalarType> type, Maybe<c10::Layout> layout,
                       Maybe<c10::Device> device, Maybe<bool> is_pinned,
                       Maybe<c10::MemoryFormat> format) {
    c10::DeviceGuard guard(device_for(layout, device, is_pinned));
    return at::detail::empty_generic(sizes, device_allocator(), kKeys, c10::dtype_or_default(type),
                                     format);
}

Tensor empty_strided(at::IntArrayRef sizes, at::IntArrayRef strides, Maybe<at::ScalarType> type,
                     Maybe<c10::Layout> layout, Maybe<c10::Device> device, Maybe<bool> is_pinned) {
    c10::DeviceGuard guard(device_for(layout, device, is_pinned));
    return at::detail::empty_strided_generic(sizes, strides, device_allocator(), kKeys,
                                             c10::dtype_or_default(type));
}

// Null strides mean a contiguous tensor. The storage grows first, since that can fail.
void reshape_in_place(const Tensor &self, at::IntArrayRef sizes, at::IntArrayRef strides,
                      int64_t offset) {
    at::detail::check_size_nonnegative(sizes);
    size_t n_bytes =
        strides.data() ? at::detail::computeStorageNbytes(sizes, strides, self.itemsize(), offset)
                       : at::detail::computeStorageNbytesContiguous(sizes, self.itemsize(), offset);
    if (c10::multiply_integers(sizes) > 0 && n_bytes > self.storage().nbytes())
        resize_storage(self.storage(), n_bytes);
    c10::TensorImpl *impl = self.unsafeGetTensorImpl();
    impl->set_storage_offset(offset);
    if (strides.data())
        impl->set_sizes_and_strides(sizes, strides);
    else
        impl->set_sizes_contiguous(sizes);
}

const Tensor &resize(const Tensor &self, at::IntArrayRef sizes, Maybe<c10::MemoryFormat> format) {
    if (self.sizes() != sizes)
        reshape_in_place(self, sizes, {}, self.storage_offset());
    if (format)
        self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
    return self;
}

Tensor &set_storage(Tensor &self, c10::Storage storage, int64_t offset, at::IntArrayRef sizes,
                    at::IntArrayRef strides) {
    at::native::checkSetStorage(self, std::move(storage), offset, sizes, strides);
    reshape_in_place(self, sizes, strides, offset);
    return self;
}

Tensor &set_nothing(Tensor &self) {
    c10::DeviceGuard guard(self.device());
    return set_storage(self, empty({0}, at::kByte).storage(), 0, {0}, {});
}

void record_stream(Tensor &self, c10::Stream stream) {
    device_allocator()->recordStream(self.storage().data_ptr(), stream);
}

// Module.to keeps a parameter, and so the ties and optimizers that name it, only if this holds.
bool can_swap_data(const Tensor &a, const Tensor &b) {
    auto is_plain = [](const Tensor &tensor) {
        return (tensor.is_cpu() || tensor.is_privateuseone()) && tensor.layout() == c10::kStrided &&
               !tensor.is_quantized() && !tensor.is_nested();
    };
    return (is_plain(a) && is_plain(b)) || a.key_set() == b.key_set();
}

// The CPU's kernels of these never touch the data.
void borrow_cpu_kernel(const c10::OperatorHandle &op, Stack *stack) {
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
}

} // namespace

c10::DeviceAllocator *device_allocator() {
    static auto *const allocator = new DeviceAllocator;
    return allocator;
}

c10::Allocator *pinned_allocator() {
    static auto *const allocator = new PinnedAllocator;
    return allocator;
}

eager_memory *allocation_of(const c10::DataPtr &data) {
    return data.cast_context<eager_memory>(release);
}

Tensor empty(at::IntArrayRef sizes, at::ScalarType type) {
    return at::detail::empty_generic(sizes, device_allocator(), kKeys, type, std::nullopt);
}

void resize_storage(const c10::Storage &storage, size_t n_bytes) {
    TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
    c10::DeviceGuard guard(storage.device());
    c10::DataPtr data = device_allocator()->allocate(n_bytes);
    copy_bytes(storage.device(), data.get(), storage.data(), std::min(n_bytes, storage.nbytes()));
    storage.set_data_ptr_noswap(std::move(data));
    storage.set_nbytes(n_bytes);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
    c10::SetAllocator(kNpu, device_allocator());
    library.impl("empty.memory_format", empty_in_format);
    library.impl("empty_strided", empty_strided);
    library.impl("resize_", resize);
    library.impl("set_", set_nothing);
    library.impl("set_.source_Storage_storage_offset", set_storage);
    library.impl("_has_compatible_shallow_copy_type", can_swap_data);
    library.impl("record_stream", record_stream);
    for (const char *name :
         {"as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex",
          "set_.source_Storage", "set_.source_Tensor", "is_set_to"})
        library.impl(name, torch::CppFunction::makeFromBoxedFunction<borrow_cpu_kernel>());
}

} // namespace npu
