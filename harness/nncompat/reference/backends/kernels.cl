// Built once for each element type T. opencl.py defines T and the other macros.
// Every kernel's first argument is its number of work items, as launches are rounded up.
// Counts and offsets are longs throughout: a float cannot count past 2^24.

#if HAS_DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#if FLOATING
#define IS_NAN(x) isnan(x)
#else
#define IS_NAN(x) false
#endif

typedef struct {
    long type, offset, rank, size[MAX_RANK], stride[MAX_RANK];
} View;

// Where a view keeps its i-th element, counting in row-major order.
long locate(const View *view, long i) {
    long at = view->offset;
    for (int d = view->rank - 1; d > 0; d--) {
        at += i % view->size[d] * view->stride[d];
        i /= view->size[d];
    }
    return at + i * view->stride[0];
}

T load(__global const void *data, const View *view, long i) {
    const long at = locate(view, i);
    switch (view->type) {
        case TYPE_UCHAR: return ((__global const uchar *)data)[at];
        case TYPE_LONG: return ((__global const long *)data)[at];
        case TYPE_FLOAT: return ((__global const float *)data)[at];
#if HAS_DOUBLE
        case TYPE_DOUBLE: return ((__global const double *)data)[at];
#endif
    }
    union { long bits; T value; } number = {view->offset};  // TYPE_CONSTANT
    return number.value;
}

__kernel void map(long items, long op, __global T *out, View to,
                  __global const void *first, View a, __global const void *second, View b,
                  __global const void *third, View c) {
    const long i = get_global_id(0);
    if (i >= items) return;
    const long at = locate(&to, i);
    __global uchar *flags = (__global uchar *)out;
    const T x = load(first, &a, i);
#define Y load(second, &b, i)
    switch (op) {
        case OP_COPY: out[at] = x; break;
        case OP_WHERE: out[at] = x != 0 ? Y : load(third, &c, i); break;
        case OP_ADD: out[at] = x + Y; break;
        case OP_SUBTRACT: out[at] = x - Y; break;
        case OP_MULTIPLY: out[at] = x * Y; break;
        case OP_EQUAL: flags[at] = x == Y; break;
        case OP_NOT_EQUAL: flags[at] = x != Y; break;
        case OP_GREATER: flags[at] = x > Y; break;
        case OP_SIGN: out[at] = IS_NAN(x) ? x : (x > 0) - (x < 0); break;
#if FLOATING
        case OP_ABSOLUTE: out[at] = fabs(x); break;
        case OP_DIVIDE: out[at] = x / Y; break;
        case OP_POWER: out[at] = pow(x, Y); break;
        case OP_EXP: out[at] = exp(x); break;
        case OP_LOG: out[at] = log(x); break;
        case OP_TANH: out[at] = tanh(x); break;
        case OP_SIGMOID: out[at] = 1 / (1 + exp(-x)); break;
        case OP_SQRT: out[at] = sqrt(x); break;
#else
        case OP_ABSOLUTE: out[at] = abs(x); break;
#endif
    }
}

// Each item reduces one chunk of one row. NaN wins a max or a min, as in NumPy.
__kernel void reduce(long items, long op, __global T *out, View to,
                     __global const void *source, View from, long length, long chunk) {
    const long i = get_global_id(0);
    if (i >= items) return;
    const long parts = (length + chunk - 1) / chunk;
    const long row = i / parts * length, start = i % parts * chunk;
    const long stop = min(start + chunk, length);
    T result = load(source, &from, row + start);
    for (long k = start + 1; k < stop; k++) {
        const T x = load(source, &from, row + k);
        if (op == OP_SUM) result += x;
        else if (IS_NAN(x) || (op == OP_MAX ? x > result : x < result)) result = x;
    }
    out[locate(&to, i)] = result;
}

__kernel void matmul(long items, __global T *out, View to,
                     __global const T *a, long a_offset, long a_row, long a_column,
                     __global const T *b, long b_offset, long b_row, long b_column,
                     long depth, long columns) {
    const long i = get_global_id(0);
    if (i >= items) return;
    a += a_offset + i / columns * a_row;
    b += b_offset + i % columns * b_column;
    T total = 0;
    for (long k = 0; k < depth; k++) total += a[k * a_column] * b[k * b_row];
    out[locate(&to, i)] = total;
}

__kernel void gather(long items, __global T *out, View to, __global const T *source, View from,
                     __global const long *index, View rows, long width) {
    const long i = get_global_id(0);
    if (i >= items) return;
    const long row = index[locate(&rows, i / width)];
    out[locate(&to, i)] = source[locate(&from, row * width + i % width)];
}

// An item owns one column, so repeated indices need no atomics and add up in a fixed order.
__kernel void scatter_add(long width, __global T *out, View to, __global const T *source,
                          View from, __global const long *index, View rows, long count) {
    const long column = get_global_id(0);
    if (column >= width) return;
    for (long k = 0; k < count; k++) {
        const long row = index[locate(&rows, k)];
        out[locate(&to, row * width + column)] += source[locate(&from, k * width + column)];
    }
}

// Masked select: count each chunk, scan the counts, then let each chunk write at its offset.
__kernel void count_chunks(long items, __global long *counts,
                           __global const uchar *mask, long mask_offset, long size, long chunk) {
    const long i = get_global_id(0);
    if (i >= items) return;
    mask += mask_offset + i * chunk;
    const int length = min(chunk, size - i * chunk);
    int count = 0;
    for (int k = 0; k < length; k++) count += mask[k] != 0;
    counts[i] = count;
}

__kernel void scan(long items, __global long *counts, long chunks) {
    if (get_global_id(0) >= items) return;
    long total = 0;
    for (long k = 0; k < chunks; k++) {
        const long count = counts[k];
        counts[k] = total;
        total += count;
    }
    counts[chunks] = total;
}

__kernel void compact(long items, __global T *out, __global const long *offsets,
                      __global const T *source, long source_offset,
                      __global const uchar *mask, long mask_offset, long size, long chunk) {
    const long i = get_global_id(0);
    if (i >= items) return;
    const long stop = min((i + 1) * chunk, size), full = offsets[i + 1];
    // Write every element and advance only past the kept ones: no branch to mispredict.
    for (long k = i * chunk, at = offsets[i]; k < stop && at < full; k++) {
        out[at] = source[source_offset + k];
        at += mask[mask_offset + k] != 0;
    }
}
