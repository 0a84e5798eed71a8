// Just enough of CUDA to run select.cu on the CPU. A block's threads are coroutines, which take
// turns in a random order, so that a missing barrier shows.
#include <ucontext.h>

#include <algorithm>
#include <functional>
#include <random>
#include <vector>

#define __global__
#define __device__
#define __popc __builtin_popcount
using std::min;

struct { unsigned x; } threadIdx, blockIdx, gridDim;
const int THREADS = WARPS * 32;
ucontext_t scheduler, threads[THREADS];

struct Barrier {
    int arrived = 0, round = 0;
    void wait(int count) {
        const int own = round;
        if (++arrived == count) arrived = 0, round++;
        while (round == own) swapcontext(&threads[threadIdx.x], &scheduler);
    }
} of_block, of_warp[WARPS];

void __syncthreads() { of_block.wait(THREADS); }

std::vector<long long> from_each_lane(long long value) {
    static long long posted[THREADS];
    const int warp = threadIdx.x / 32;
    posted[threadIdx.x] = value;
    of_warp[warp].wait(32);
    std::vector<long long> values(posted + warp * 32, posted + warp * 32 + 32);
    of_warp[warp].wait(32);
    return values;
}

long long __shfl_xor_sync(unsigned, long long value, int step) {
    return from_each_lane(value)[threadIdx.x % 32 ^ step];
}

unsigned __ballot_sync(unsigned, bool vote) {
    unsigned bits = 0, lane = 0;
    for (long long each : from_each_lane(vote)) bits |= unsigned(each) << lane++;
    return bits;
}

std::function<void()> kernel_call;
bool is_done;

void run_thread() {
    kernel_call();
    is_done = true;
}

// Both kernels take only pointers and 64-bit integers, at most six.
extern "C" void launch(void (*kernel)(long, long, long, long, long, long), int blocks, long *a) {
    static char stacks[THREADS][1 << 14];
    std::mt19937 random;
    kernel_call = [&] { kernel(a[0], a[1], a[2], a[3], a[4], a[5]); };
    gridDim.x = blocks;
    for (blockIdx.x = blocks; blockIdx.x--;) {
        std::vector<int> order;
        for (int i = 0; i < THREADS; i++) {
            getcontext(&threads[i]);
            threads[i].uc_stack = {.ss_sp = stacks[i], .ss_size = sizeof stacks[i]};
            threads[i].uc_link = &scheduler;
            makecontext(&threads[i], run_thread, 0);
            order.push_back(i);
        }
        while (!order.empty()) {
            const int turn = random() % order.size();
            threadIdx.x = order[turn];
            swapcontext(&scheduler, &threads[threadIdx.x]);
            if (is_done) order.erase(order.begin() + turn), is_done = false;
        }
    }
}
