// Masked select in two passes. Each warp owns `span` consecutive elements: it counts those that
// are kept, and then writes them after all that earlier warps keep.
// cupy.py defines WARPS, the warps in a block, and ELEMENT, an integer as wide as an element.

typedef long long int64;  // A float cannot count past 2^24.
constexpr int LANES = 32, IN_FLIGHT = 8;
constexpr unsigned ALL_LANES = ~0u;

__device__ int64 sum_over_lanes(int64 value) {
    for (int step = LANES / 2; step; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

// `counts` gets a count for each block, and after those, one for each warp.
extern "C" __global__ void count(int64 *counts, const unsigned char *mask, int64 size, int64 span) {
    const int lane = threadIdx.x % LANES;
    const int64 warp = blockIdx.x * WARPS + threadIdx.x / LANES;
    const int64 stop = min((warp + 1) * span, size);
    int64 *by_warp = counts + gridDim.x, kept = 0;
#pragma unroll IN_FLIGHT
    for (int64 i = warp * span + lane; i < stop; i += LANES) kept += mask[i] != 0;
    kept = sum_over_lanes(kept);
    if (lane == 0) by_warp[warp] = kept;
    __syncthreads();
    if (threadIdx.x < LANES) {
        kept = sum_over_lanes(lane < WARPS ? by_warp[warp + lane] : 0);
        if (lane == 0) counts[blockIdx.x] = kept;
    }
}

extern "C" __global__ void compact(ELEMENT *__restrict__ out, const ELEMENT *__restrict__ source,
                                   const int64 *counts, const unsigned char *__restrict__ mask,
                                   int64 size, int64 span) {
    const int lane = threadIdx.x % LANES, warp_in_block = threadIdx.x / LANES;
    const int64 warp = blockIdx.x * WARPS + warp_in_block;
    const int64 stop = min((warp + 1) * span, size);
    int64 before = lane < warp_in_block ? counts[gridDim.x + blockIdx.x * WARPS + lane] : 0;
    for (int block = lane; block < blockIdx.x; block += LANES) before += counts[block];
    out += sum_over_lanes(before);

    for (int64 start = warp * span; start < stop; start += LANES * IN_FLIGHT) {
        // The loads are issued together, so that their waits overlap.
        bool is_kept[IN_FLIGHT];
        ELEMENT values[IN_FLIGHT];
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++) {
            const int64 i = start + k * LANES + lane;
            is_kept[k] = i < stop && mask[i];
        }
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++) {
            if (is_kept[k]) values[k] = source[start + k * LANES + lane];
        }
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++) {
            const unsigned keepers = __ballot_sync(ALL_LANES, is_kept[k]);
            if (is_kept[k]) out[__popc(keepers & ((1u << lane) - 1))] = values[k];
            out += __popc(keepers);
        }
    }
}
