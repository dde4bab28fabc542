// Operators that run on the CPU, and the count of them.
#include "shim.h"

#include <ATen/native/CPUFallback.h>
#include <c10/util/ScopeExit.h>

#include <map>
#include <mutex>

namespace npu {
namespace {

std::mutex counts_lock;
std::map<std::string, int64_t> counts;
thread_local bool is_in_fallback = false;

void add_count(const std::string &name) {
    std::scoped_lock held(counts_lock);
    counts[name]++;
}

} // namespace

// As with CUDA, a CPU tensor may be a scalar input or, in a list of optional tensors, an index.
c10::Device common_device(const c10::FunctionSchema &schema, c10::ArrayRef<c10::IValue> arguments) {
    std::optional<c10::Device> found;
    auto meet = [&](const Tensor &tensor, bool is_written) {
        if (!tensor.defined() || (tensor.is_cpu() && tensor.dim() == 0 && !is_written))
            return;
        TORCH_CHECK(
            !found || *found == tensor.device(),
            "Expected all tensors to be on the same device, but found at least two devices, ",
            *found, " and ", tensor.device(), "! (in ", schema.name(), ")");
        found = tensor.device();
    };
    for (size_t i = 0; i < arguments.size(); i++) {
        const c10::AliasInfo *alias = schema.arguments()[i].alias_info();
        if (arguments[i].isTensor())
            meet(arguments[i].toTensor(), alias && alias->isWrite());
        else if (arguments[i].isTensorList())
            for (const c10::IValue &tensor : arguments[i].toListRef())
                meet(tensor.toTensor(), false);
    }
    return found && found->type() == kNpu ? *found : c10::Device(kNpu, current_device());
}

void count_fallback(c10::Device device, const std::string &name) {
    EAGER(check_may_wait, current_stream(device), (name + ", which runs on the CPU,").c_str());
    add_count(name);
}

bool is_falling_back() {
    return is_in_fallback;
}

void run_on_cpu(const c10::OperatorHandle &op, Stack *stack) {
    const c10::FunctionSchema &schema = op.schema();
    size_t n = schema.arguments().size();
    c10::Device device = common_device(schema, torch::jit::last(stack, n));
    c10::DeviceGuard guard(device);
    count_fallback(device, schema.name());
    if (std::optional<int> place = schema.argumentIndexWithName("generator")) {
        c10::IValue &generator = torch::jit::peek(stack, *place, n);
        generator = host_generator(generator.toOptional<at::Generator>(), device);
    }
    auto restore =
        c10::make_scope_exit([was = std::exchange(is_in_fallback, true)] { is_in_fallback = was; });
    at::native::cpu_fallback(op, stack);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
    library.fallback(torch::CppFunction::makeFromBoxedFunction<run_on_cpu>());
}

// Their kernels for all devices would ask this one for a convolution of its own.
TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
    for (const char *name : {"convolution", "_convolution", "convolution_backward"})
        library.impl(name, torch::CppFunction::makeFromBoxedFunction<run_on_cpu>());
}

SHIM_API void shim_count_fallback(const char *name) {
    add_count(name);
}

// A line for each operator, with its count. The text lasts until this thread calls again.
SHIM_API const char *shim_fallbacks(bool resets) {
    thread_local std::string text;
    std::scoped_lock held(counts_lock);
    text.clear();
    for (const auto &[name, count] : counts)
        text += name + " " + std::to_string(count) + "\n";
    if (resets)
        counts.clear();
    return text.c_str();
}

} // namespace npu
