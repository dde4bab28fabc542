// Devices, streams, events and generators, as torch's interfaces want them.
#include "shim.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/Event.h>

#include <atomic>
#include <mutex>

namespace npu {
namespace {

// As with CUDA, new streams come from a ring. Those above it are for process groups.
constexpr unsigned kRingStreams = 32;

thread_local c10::DeviceIndex chosen_device = 0;
thread_local c10::StreamId chosen_streams[EAGER_MAX_DEVICES];

// Raises for an ordinal that does not exist.
c10::DeviceIndex checked_index(c10::Device device) {
    c10::DeviceIndex index = device.has_index() ? device.index() : chosen_device;
    struct eager_stream *unused;
    if (index >= eager_device_count())
        EAGER(stream, index, 0, &unused);
    return index;
}

c10::Stream make_stream(c10::DeviceIndex index, c10::StreamId id) {
    return c10::Stream(c10::Stream::UNSAFE, c10::Device(kNpu, index), id);
}

eager_event *as_event(void *event) {
    return static_cast<eager_event *>(event);
}

struct Guard final : c10::impl::DeviceGuardImplInterface {
    c10::DeviceType type() const override {
        return kNpu;
    }
    c10::DeviceIndex deviceCount() const noexcept override {
        return static_cast<c10::DeviceIndex>(eager_device_count());
    }
    c10::Device getDevice() const override {
        return {kNpu, chosen_device};
    }
    void setDevice(c10::Device device) const override {
        chosen_device = checked_index(device);
    }
    void uncheckedSetDevice(c10::Device device) const noexcept override {
        chosen_device = device.index();
    }
    c10::Device exchangeDevice(c10::Device device) const override {
        return {kNpu, std::exchange(chosen_device, checked_index(device))};
    }
    void synchronizeDevice(c10::DeviceIndex index) const override {
        EAGER(device_synchronize, checked_index({kNpu, index}));
    }

    c10::Stream getStream(c10::Device device) const override {
        c10::DeviceIndex index = checked_index(device);
        return make_stream(index, chosen_streams[index]);
    }
    c10::Stream getDefaultStream(c10::Device device) const override {
        return make_stream(checked_index(device), 0);
    }
    c10::Stream getNewStream(c10::Device device, int) const override {
        static std::atomic<unsigned> n_made[EAGER_MAX_DEVICES];
        c10::DeviceIndex index = checked_index(device);
        return make_stream(index, 1 + n_made[index]++ % kRingStreams);
    }
    c10::Stream getStreamFromGlobalPool(c10::Device device, bool) const override {
        return getNewStream(device, 0);
    }
    c10::Stream exchangeStream(c10::Stream stream) const override {
        c10::DeviceIndex index = checked_index(stream.device());
        return make_stream(index, std::exchange(chosen_streams[index], stream.id()));
    }
    bool queryStream(const c10::Stream &stream) const override {
        bool is_idle = false;
        EAGER(stream_query, stream_of(stream), &is_idle);
        return is_idle;
    }
    void synchronizeStream(const c10::Stream &stream) const override {
        EAGER(stream_synchronize, stream_of(stream));
    }
    void recordDataPtrOnStream(const c10::DataPtr &data, const c10::Stream &stream) const override {
        device_allocator()->recordStream(data, stream);
    }

    void record(void **event, const c10::Stream &stream, c10::DeviceIndex,
                c10::EventFlag flag) const override {
        bool is_timed = static_cast<unsigned>(flag) & 1;
        EAGER(event_record, reinterpret_cast<eager_event **>(event), stream_of(stream), is_timed);
    }
    void block(void *event, const c10::Stream &stream) const override {
        EAGER(stream_wait, stream_of(stream), as_event(event));
    }
    bool queryEvent(void *event) const override {
        bool is_done = false;
        EAGER(event_query, as_event(event), &is_done);
        return is_done;
    }
    void synchronizeEvent(void *event) const override {
        EAGER(event_synchronize, as_event(event));
    }
    double elapsedTime(void *start, void *end, c10::DeviceIndex) const override {
        float milliseconds = 0;
        EAGER(event_elapsed, as_event(start), as_event(end), &milliseconds);
        return milliseconds;
    }
    void destroyEvent(void *event, c10::DeviceIndex) const noexcept override {
        eager_event_destroy(as_event(event));
    }

    // NOLINTBEGIN(modernize-use-override,clang-diagnostic-inconsistent-missing-override): older
    // versions of torch lack these
    bool isStreamCapturing(const c10::Stream &stream) const {
        return eager_stream_is_capturing(stream_of(stream));
    }
    void *getStreamNativeHandle(c10::Stream stream) const {
        void *handle = nullptr;
        EAGER(stream_handle, stream_of(stream), &handle);
        return handle;
    }
    void waitStream(const c10::Stream &waiting, const c10::Stream &awaited) const {
        c10::Event event(kNpu);
        event.record(awaited);
        event.block(waiting);
    }
    // NOLINTEND(modernize-use-override,clang-diagnostic-inconsistent-missing-override)
};

// Random numbers are drawn on the host, so a seed gives the numbers that it gives on the CPU.
struct Generator final : c10::GeneratorImpl {
    at::Generator host;

    Generator(c10::DeviceIndex index, at::Generator drawing)
        : GeneratorImpl({kNpu, index}, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)),
          host(std::move(drawing)) {
    }
    void set_current_seed(uint64_t seed) override {
        host.set_current_seed(seed);
    }
    uint64_t current_seed() const override {
        return host.current_seed();
    }
    uint64_t seed() override {
        return host.seed();
    }
    void set_offset(uint64_t offset) override {
        host.set_offset(offset);
    }
    uint64_t get_offset() const override {
        return host.get_offset();
    }
    void set_state(const c10::TensorImpl &state) override {
        host.unsafeGetGeneratorImpl()->set_state(state);
    }
    c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
        return host.unsafeGetGeneratorImpl()->get_state();
    }
    Generator *clone_impl() const override {
        return new Generator(device().index(), host.clone());
    }
};

struct Hooks final : at::PrivateUse1HooksInterface {
    bool isBuilt() const override {
        return true;
    }
    bool isAvailable() const override {
        return eager_device_count() > 0;
    }
    bool hasPrimaryContext(c10::DeviceIndex index) const override {
        return eager_device_is_open(index);
    }
    c10::DeviceIndex deviceCount() const override {
        return Guard().deviceCount();
    }
    c10::DeviceIndex getCurrentDevice() const override {
        return chosen_device;
    }
    void setCurrentDevice(c10::DeviceIndex index) const override {
        exchangeDevice(index);
    }
    c10::DeviceIndex exchangeDevice(c10::DeviceIndex index) const override {
        return Guard().exchangeDevice({kNpu, index}).index();
    }
    c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex index) const override {
        return exchangeDevice(index);
    }
    bool isPinnedPtr(const void *data) const override {
        return eager_is_pinned(data);
    }
    c10::Allocator *getPinnedMemoryAllocator() const override {
        return pinned_allocator();
    }
    void resizePrivateUse1Bytes(const c10::Storage &storage, size_t n_bytes) const override {
        resize_storage(storage, n_bytes);
    }

    at::Generator getNewGenerator(c10::DeviceIndex index) const override {
        return at::make_generator<Generator>(checked_index({kNpu, index}),
                                             at::detail::createCPUGenerator());
    }
    const at::Generator &getDefaultGenerator(c10::DeviceIndex index) const override {
        // They are never destroyed, since Python may be gone by then.
        static auto *const generators = new at::Generator[EAGER_MAX_DEVICES];
        static std::mutex lock;
        index = checked_index({kNpu, index});
        std::scoped_lock held(lock);
        if (!generators[index].defined())
            generators[index] = getNewGenerator(index);
        return generators[index];
    }
};

void push_default_generator(const c10::OperatorHandle &, Stack *stack) {
    auto index = static_cast<c10::DeviceIndex>(torch::jit::pop(*stack).toInt());
    stack->emplace_back(Hooks().getDefaultGenerator(index));
}

} // namespace

void raise(const isotile_error &error) {
    TORCH_CHECK_WITH(OutOfMemoryError, error.status != ISOTILE_ERR_MEMORY, error.message);
    TORCH_CHECK(false, "NPU error: ", error.message);
}

c10::DeviceIndex current_device() {
    return chosen_device;
}

struct eager_stream *stream_of(c10::Stream stream) {
    TORCH_CHECK(stream.device_type() == kNpu, "expected a stream of an NPU, but got ", stream);
    struct eager_stream *found = nullptr;
    EAGER(stream, stream.device_index(), stream.id(), &found);
    return found;
}

struct eager_stream *current_stream(c10::Device device) {
    return stream_of(Guard().getStream(device));
}

at::Generator host_generator(const std::optional<at::Generator> &generator, c10::Device device) {
    at::Generator given = generator && generator->defined()
                              ? *generator
                              : Hooks().getDefaultGenerator(device.index());
    TORCH_CHECK(given.device().type() == kNpu,
                "Expected a 'npu' device type for generator but found '", given.device().type(),
                "'");
    return given.get<Generator>()->host;
}

C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

TORCH_LIBRARY(isotile, library) {
    library.def("default_generator(int index) -> Generator",
                torch::CppFunction::makeFromBoxedFunction<push_default_generator>());
    at::RegisterPrivateUse1HooksInterface(new Hooks);
}

// Python has checked the indices.
SHIM_API int shim_device() {
    return chosen_device;
}
SHIM_API void shim_set_device(int index) {
    chosen_device = static_cast<c10::DeviceIndex>(index);
}
SHIM_API int shim_stream(int index) {
    return static_cast<int>(chosen_streams[index]);
}
SHIM_API void shim_set_stream(int index, int id) {
    chosen_streams[index] = id;
}

} // namespace npu
