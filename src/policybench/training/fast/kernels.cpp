// Executes a list of tensor operations on fixed memory. library.py mirrors the two structs.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

using Index = std::int64_t;

struct Operand {
    void* data;
    Index row_stride, column_stride, is_bool;
    float* floats() const { return static_cast<float*>(data); }
};

struct Instruction {
    void (*kernel)(const Instruction&);
    Index rows, columns, inner, input_count;
    Operand out, in[5];
    double constants[3];
};

// ---- Elementwise operations, on blocks that stay in the first-level cache.

constexpr Index BLOCK = 1024;

struct Block {
    Index row, rows, column, columns;
    Index offset(const Operand& x) const { return row * x.row_stride + column * x.column_stride; }
    bool is_dense(const Operand& x) const {
        return !x.is_bool && x.column_stride == 1 && (rows == 1 || x.row_stride == columns);
    }
};

template <class T>
static void gather(const Operand& x, const Block& block, float* to) {
    const T* from = static_cast<const T*>(x.data) + block.offset(x);
    const Index n = block.columns, stride = x.column_stride;
    for (Index r = 0; r < block.rows; ++r, from += x.row_stride, to += n) {
        if (stride == 0) std::fill_n(to, n, *from);
        else if (stride == 1) std::copy_n(from, n, to);
        else for (Index c = 0; c < n; ++c) to[c] = from[c * stride];
    }
}

template <class T>
static void scatter(const float* from, const Operand& x, const Block& block) {
    T* to = static_cast<T*>(x.data) + block.offset(x);
    for (Index r = 0; r < block.rows; ++r, to += x.row_stride)
        for (Index c = 0; c < block.columns; ++c) to[c * x.column_stride] = *from++;
}

template <class Function>
static void elementwise(const Instruction& op, Function function) {
    alignas(64) float staged[5][BLOCK];
    const Index rows_per_block = std::max<Index>(1, BLOCK / op.columns);
    for (Index row = 0; row < op.rows; row += rows_per_block)
        for (Index column = 0; column < op.columns; column += BLOCK) {
            const Block block{row, std::min(rows_per_block, op.rows - row), column,
                              std::min(BLOCK, op.columns - column)};
            const float* in[4] = {staged[0], staged[1], staged[2], staged[3]};
            for (Index k = 0; k < op.input_count; ++k) {
                const Operand& x = op.in[k];
                const bool same_in_every_block =
                    x.row_stride == 0 && (x.column_stride == 0 || op.columns <= BLOCK);
                if (block.is_dense(x)) in[k] = x.floats() + block.offset(x);
                else if (same_in_every_block && (row || column)) continue;
                else if (x.is_bool) gather<bool>(x, block, staged[k]);
                else gather<float>(x, block, staged[k]);
            }
            float* out = block.is_dense(op.out) ? op.out.floats() + block.offset(op.out) : staged[4];
            const float *a = in[0], *b = in[1], *c = in[2], *d = in[3];
            const Index count = block.rows * block.columns;
#pragma omp simd
            for (Index i = 0; i < count; ++i) out[i] = function(a[i], b[i], c[i], d[i]);
            if (out != staged[4]) continue;
            if (op.out.is_bool) scatter<bool>(out, op.out, block);
            else scatter<float>(out, op.out, block);
        }
}

// Unlike std::min and std::max, these pass a NaN on from either side, as PyTorch does.
static inline float smaller(float a, float b) { return (a < b) | (a != a) ? a : b; }
static inline float larger(float a, float b) { return (a > b) | (a != a) ? a : b; }

// std::tanh does not vectorise. p/q is Lambert's continued fraction for tanh(x/2), and
// tanh x = 2t/(1 + t²) shrinks its error to about that of float32.
static inline float fast_tanh(float x) {
    const float y = x > 9.5f ? 4.75f : x < -9.5f ? -4.75f : 0.5f * x, z = y * y;
    const float p = y * (135135 + z * (17325 + z * (378 + z)));
    const float q = 135135 + z * (62370 + z * (3150 + z * 28));
    const float t = 2 * p * q / (p * p + q * q);
    return t > 1 ? 1 : t < -1 ? -1 : t;
}

#define KERNEL(name) extern "C" void kernel_##name(const Instruction& op)
#define ELEMENTWISE(name, value) \
    KERNEL(name) { elementwise(op, [](float a, float b, float c, float d) -> float { return value; }); }

// Named after PyTorch's operations, with their arguments a, b, c, d in PyTorch's order.
ELEMENTWISE(clone, a)
ELEMENTWISE(neg, -a)
ELEMENTWISE(abs, std::abs(a))
ELEMENTWISE(sgn, (a > 0) - (a < 0))
ELEMENTWISE(exp, std::exp(a))
ELEMENTWISE(log, std::log(a))
ELEMENTWISE(sqrt, std::sqrt(a))
ELEMENTWISE(reciprocal, 1 / a)
ELEMENTWISE(tanh, fast_tanh(a))
ELEMENTWISE(tanh_backward, a * (1 - b * b))
ELEMENTWISE(relu, a < 0 ? 0 : a)
ELEMENTWISE(threshold_backward, b <= c ? 0 : a)
ELEMENTWISE(softplus, a * b > c ? a : std::log1p(std::exp(a * b)) / b)
ELEMENTWISE(softplus_backward, b * c > d ? a : a / (1 + std::exp(-b * c)))
ELEMENTWISE(add, a + c * b)
ELEMENTWISE(sub, a - c * b)
ELEMENTWISE(rsub, b - c * a)
ELEMENTWISE(mul, a * b)
ELEMENTWISE(div, a / b)
ELEMENTWISE(pow, b == 2 ? a * a : b == 1 ? a : std::pow(a, b))
ELEMENTWISE(lerp, c < 0.5f ? a + c * (b - a) : b - (1 - c) * (b - a))
ELEMENTWISE(minimum, smaller(a, b))
ELEMENTWISE(maximum, larger(a, b))
ELEMENTWISE(clamp, smaller(larger(a, b), c))
ELEMENTWISE(where, a != 0 ? b : c)
ELEMENTWISE(masked_fill, b != 0 ? c : a)
ELEMENTWISE(logical_and, (a != 0) & (b != 0))
ELEMENTWISE(eq, a == b)
ELEMENTWISE(lt, a < b)
ELEMENTWISE(le, a <= b)
ELEMENTWISE(gt, a > b)
ELEMENTWISE(ge, a >= b)

// ---- Operations on contiguous rows.

// Sums in a fixed order, so the result depends on neither alignment nor the compiler's choices.
template <class Term>
static double total(Index count, Term term) {
    constexpr Index LANES = 16;
    double sum = 0;
    Index i = 0;
    while (i + LANES <= count) {
        float lanes[LANES] = {};
        for (const Index end = std::min(count, i + BLOCK); i + LANES <= end; i += LANES)
#pragma omp simd
            for (Index lane = 0; lane < LANES; ++lane) lanes[lane] += term(i + lane);
        for (float lane : lanes) sum += lane;
    }
    for (; i < count; ++i) sum += term(i);
    return sum;
}

KERNEL(sum_each_row) {
    const float* x = op.in[0].floats();
    for (Index r = 0; r < op.rows; ++r, x += op.columns)
        op.out.floats()[r] = total(op.columns, [=](Index i) { return x[i]; }) * op.constants[0];
}

KERNEL(sum_each_column) {
    const float* x = op.in[0].floats();
    float* out = op.out.floats();
    const Index n = op.columns;
    std::fill_n(out, n, 0.f);
    for (Index r = 0; r < op.rows; ++r, x += n)
#pragma omp simd
        for (Index c = 0; c < n; ++c) out[c] += x[c];
    for (Index c = 0; c < n; ++c) out[c] *= float(op.constants[0]);
}

KERNEL(norm) {
    const float* x = op.in[0].floats();
    *op.out.floats() = std::sqrt(total(op.columns, [=](Index i) { return x[i] * x[i]; }));
}

KERNEL(std) {
    const float* x = op.in[0].floats();
    const double mean = total(op.columns, [=](Index i) { return x[i]; }) / op.columns;
    const double squares = total(op.columns, [=](Index i) { return (x[i] - mean) * (x[i] - mean); });
    *op.out.floats() = std::sqrt(squares / (op.columns - op.constants[0]));
}

KERNEL(log_softmax) {
    const float* x = op.in[0].floats();
    float* out = op.out.floats();
    const Index n = op.columns;
    for (Index r = 0; r < op.rows; ++r, x += n, out += n) {
        const float top = *std::max_element(x, x + n);
        const float log_sum = std::log(float(total(n, [=](Index i) { return std::exp(x[i] - top); })));
        for (Index c = 0; c < n; ++c) out[c] = x[c] - top - log_sum;
    }
}

KERNEL(log_softmax_backward) {
    const float *gradient = op.in[0].floats(), *output = op.in[1].floats();
    float* out = op.out.floats();
    const Index n = op.columns;
    for (Index r = 0; r < op.rows; ++r, gradient += n, output += n, out += n) {
        const float sum = total(n, [=](Index i) { return gradient[i]; });
        for (Index c = 0; c < n; ++c) out[c] = gradient[c] - std::exp(output[c]) * sum;
    }
}

KERNEL(adam) {
    float *weights = op.out.floats(), *mean = op.in[1].floats(), *square = op.in[2].floats();
    const float* gradient = op.in[0].floats();
    const double steps = *op.in[3].floats(), beta1 = op.constants[0], beta2 = op.constants[1];
    const float rate = *op.in[4].floats() / (1 - std::pow(beta1, steps));
    const float unbias = 1 / std::sqrt(1 - std::pow(beta2, steps));
    const float gain1 = 1 - beta1, gain2 = 1 - beta2, epsilon = op.constants[2];
    const Index count = op.columns;
#pragma omp simd
    for (Index i = 0; i < count; ++i) {
        mean[i] += gain1 * (gradient[i] - mean[i]);
        square[i] += gain2 * (gradient[i] * gradient[i] - square[i]);
        weights[i] -= rate * mean[i] / (std::sqrt(square[i]) * unbias + epsilon);
    }
}

// ---- Matrix products, by the BLAS that SciPy ships.

using Sgemm = void(char*, char*, int*, int*, int*, float*, float*, int*, float*, int*, float*,
                   float*, int*);
using Sgemv = void(char*, int*, int*, float*, float*, int*, float*, int*, float*, float*, int*);
extern "C" {
Sgemm* blas_sgemm;
Sgemv* blas_sgemv;
}

// out = in[0] · in[1] + constants[0] · out. BLAS is column-major, so it is given the transposes.
KERNEL(matmul) {
    const Operand &left = op.in[0], &right = op.in[1];
    int rows = op.rows, columns = op.columns, inner = op.inner;
    char left_form = left.column_stride == 1 ? 'N' : 'T';
    char right_form = right.column_stride == 1 ? 'N' : 'T';
    int left_lead = left_form == 'N' ? left.row_stride : left.column_stride;
    int right_lead = right_form == 'N' ? right.row_stride : right.column_stride;
    float one = 1, keep = op.constants[0];
    blas_sgemm(&right_form, &left_form, &columns, &rows, &inner, &one, right.floats(), &right_lead,
               left.floats(), &left_lead, &keep, op.out.floats(), &columns);
}

// The same where in[1] is one column, for which sgemm would spend its time repacking in[0].
KERNEL(matvec) {
    const Operand& matrix = op.in[0];
    const bool by_rows = matrix.column_stride == 1;
    char form = by_rows ? 'T' : 'N';
    int length = by_rows ? op.inner : op.rows, count = by_rows ? op.rows : op.inner, stride = 1;
    float one = 1, keep = op.constants[0];
    blas_sgemv(&form, &length, &count, &one, matrix.floats(), &length, op.in[1].floats(), &stride,
               &keep, op.out.floats(), &stride);
}

extern "C" void execute(const Instruction* instructions, Index count) {
    for (Index i = 0; i < count; ++i) instructions[i].kernel(instructions[i]);
}

// Copies the inputs of a replay into its own memory.
extern "C" void load_inputs(void* const* to, const Index* bytes, void* const* from, Index count) {
    for (Index i = 0; i < count; ++i)
        if (bytes[i]) std::memmove(to[i], from[i], bytes[i]);
}
