// Powers of a matrix, by a tiled product in shared memory.
#include "common.h"

constexpr int SIZE = 48, TILE = 8, POWERS = 8;

__global__ void multiply(const double *left, const double *right, double *product, int size) {
    __shared__ double lefts[TILE][TILE], rights[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    double sum = 0;
    for (int start = 0; start < size; start += TILE) {
        lefts[y][x] = left[row * size + start + x];
        rights[y][x] = right[(start + y) * size + column];
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += lefts[y][k] * rights[k][x];
        __syncthreads();
    }
    product[row * size + column] = sum;
}

int main() {
    // Small whole numbers, so that the host's product is exactly the same.
    std::vector<double> matrix(SIZE * SIZE);
    for (double &entry : matrix) entry = 1 + int(2 * uniform());
    std::vector<double> expected = matrix;
    double *factor = to_device(matrix), *power = to_device(matrix), *next = to_device(matrix);
    for (int exponent = 2; exponent <= POWERS; exponent++) {
        multiply<<<dim3(SIZE / TILE, SIZE / TILE), dim3(TILE, TILE)>>>(power, factor, next, SIZE);
        std::swap(power, next);
        if (exponent == POWERS / 2) halfway();
        std::vector<double> product(SIZE * SIZE);
        for (int index = 0; index < SIZE * SIZE; index++)
            for (int k = 0; k < SIZE; k++)
                product[index] += expected[index / SIZE * SIZE + k] * matrix[k * SIZE + index % SIZE];
        expected = product;
    }
    CHECK(cudaDeviceSynchronize());
    std::vector<double> result = to_host(power, SIZE * SIZE);
    std::printf("power %d is %s: %016llx\n", POWERS, verdict(result == expected), checksum(result));
}
