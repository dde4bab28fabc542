// Runs the Ascend C of tests/tile/data/exp.pipe on the simulator. docs/ascend-c.md has the
// commands.
#include <isotile.h>

#include <cstdio>
#include <vector>

// The emitted source defines this.
extern "C" isotile_status exp_kernel_simulate(const isotile_launch_args *args,
                                              const isotile_simulate_options *options,
                                              isotile_simulation **simulation, isotile_error *err);

int main() {
    const uint64_t n_tiles = 8;
    std::vector<float> x(n_tiles * 256, 1.0f);
    const auto address = reinterpret_cast<uintptr_t>(x.data());
    const uint64_t arguments[] = {address, n_tiles};
    const isotile_extent extents[] = {{address, address + x.size() * sizeof(float)}, {}};
    const isotile_launch_args args = {sizeof args, {1, 1, 1}, arguments, 2,
                                      extents,     nullptr,   nullptr};
    isotile_error err;
    if (exp_kernel_simulate(&args, nullptr, nullptr, &err) != ISOTILE_OK) {
        std::fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    std::printf("exp(1) = %.6f\n", x.back());
}
