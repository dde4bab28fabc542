// shim: joins PyTorch's PrivateUse1 device to eager.h. Python compiles these files as one unit
// against the installed torch, and calls the functions that are marked SHIM_API.
#pragma once

#include "eager.h"

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#define SHIM_API extern "C" __attribute__((visibility("default")))

// Calls a function of eager.h, and throws the exception of torch's that fits its error.
#define EAGER(function, ...)                                                                       \
    do {                                                                                           \
        isotile_error error;                                                                       \
        if (eager_##function(__VA_ARGS__, &error) != ISOTILE_OK)                                   \
            npu::raise(error);                                                                     \
    } while (false)

namespace npu {

using at::Tensor;
using torch::jit::Stack;

constexpr c10::DeviceType kNpu = c10::DeviceType::PrivateUse1;

// ---- device.cpp ----

[[noreturn]] void raise(const isotile_error &error);
c10::DeviceIndex current_device();
struct eager_stream *stream_of(c10::Stream stream);
struct eager_stream *current_stream(c10::Device device);

// The CPU generator that draws for an NPU's, or for the device's default one.
at::Generator host_generator(const std::optional<at::Generator> &generator, c10::Device device);

// ---- memory.cpp ----

c10::DeviceAllocator *device_allocator();
c10::Allocator *pinned_allocator();

// The allocation behind a storage; null if it is not ours.
eager_memory *allocation_of(const c10::DataPtr &data);

// On the current device.
Tensor empty(at::IntArrayRef sizes, at::ScalarType type);
void resize_storage(const c10::Storage &storage, size_t n_bytes);

// ---- copies.cpp ----

void copy_bytes(c10::Device device, void *to, const void *from, size_t n_bytes);

// ---- fallback.cpp ----

// The one NPU that an operator's tensors are on. Raises if they are on several devices.
c10::Device common_device(const c10::FunctionSchema &schema, c10::ArrayRef<c10::IValue> arguments);
void run_on_cpu(const c10::OperatorHandle &op, Stack *stack);
void count_fallback(c10::Device device, const std::string &name);

// Whether the CPU has just computed what this thread now uploads.
bool is_falling_back();

} // namespace npu
