// Replica-exchange molecular dynamics of four systems of 32 argon atoms, in Lennard-Jones units.
#include "common.h"

constexpr int REPLICAS = 4, ATOMS = 32, ROUNDS = 20, STEPS = 10;
constexpr double SIDE = 3.6, STEP = 0.004;

// A block is a replica and a thread is an atom. It takes one leapfrog step with the velocities rescaled to the
// replica's temperature.
__global__ void advance(double *positions, double *velocities, double *energies, const double *temperatures) {
    __shared__ double places[ATOMS][3], potential[ATOMS], kinetic[ATOMS];
    int atom = threadIdx.x, first = (blockIdx.x * ATOMS + atom) * 3;
    for (int axis = 0; axis < 3; axis++) places[atom][axis] = positions[first + axis];
    __syncthreads();
    double force[3] = {0, 0, 0};
    potential[atom] = kinetic[atom] = 0;
    for (int other = 0; other < ATOMS; other++) {
        double gap[3], square = 0;
        for (int axis = 0; axis < 3; axis++) {
            gap[axis] = places[atom][axis] - places[other][axis];
            gap[axis] -= SIDE * rint(gap[axis] / SIDE);
            square += gap[axis] * gap[axis];
        }
        if (other == atom || square > SIDE * SIDE / 4) continue;
        double sixth = 1 / (square * square * square);
        potential[atom] += 2 * sixth * (sixth - 1);
        for (int axis = 0; axis < 3; axis++) force[axis] += 24 * sixth * (2 * sixth - 1) / square * gap[axis];
    }
    for (int axis = 0; axis < 3; axis++) {
        velocities[first + axis] += STEP * force[axis];
        kinetic[atom] += velocities[first + axis] * velocities[first + axis];
    }
    __syncthreads();
    double energy = 0, heat = 0;
    for (int other = 0; other < ATOMS; other++) energy += potential[other], heat += kinetic[other];
    for (int axis = 0; axis < 3; axis++) {
        velocities[first + axis] *= sqrt(3 * ATOMS * temperatures[blockIdx.x] / heat);
        positions[first + axis] += STEP * velocities[first + axis];
    }
    if (atom == 0) energies[blockIdx.x] = energy;
}

int main() {
    std::vector<double> places, speeds, temperatures = {0.8, 0.9, 1.0, 1.1};
    for (int atom = 0; atom < REPLICAS * ATOMS; atom++) {
        // Eight face-centred cells.
        for (int axis = 0; axis < 3; axis++) {
            bool is_centred = atom % 4 != 3 && atom % 4 != axis;
            places.push_back(SIDE / 2 * ((atom / 4 >> axis & 1) + 0.25 + 0.5 * is_centred));
            speeds.push_back(uniform() - 0.5);
        }
    }
    double *positions = to_device(places), *velocities = to_device(speeds), *targets = to_device(temperatures);
    double *energies = to_device(std::vector<double>(REPLICAS));
    int ladder[REPLICAS] = {0, 1, 2, 3};
    for (int round = 0; round < ROUNDS; round++) {
        for (int step = 0; step < STEPS; step++) advance<<<REPLICAS, ATOMS>>>(positions, velocities, energies, targets);
        CHECK(cudaGetLastError());
        if (round == ROUNDS / 2) halfway();
        std::vector<double> energy = to_host(energies, REPLICAS);
        for (int rung = round % 2; rung + 1 < REPLICAS; rung += 2) {
            int cold = ladder[rung], hot = ladder[rung + 1];
            if (uniform() < std::exp((1 / temperatures[cold] - 1 / temperatures[hot]) * (energy[cold] - energy[hot]))) {
                std::swap(temperatures[cold], temperatures[hot]);
                std::swap(ladder[rung], ladder[rung + 1]);
            }
        }
        CHECK(cudaMemcpy(targets, temperatures.data(), sizeof(double) * REPLICAS, cudaMemcpyHostToDevice));
        std::printf("round %2d:", round);
        for (int replica : ladder) std::printf("  %d %.12f", replica, energy[replica]);
        std::printf("\n");
    }
    std::printf("positions %016llx\n", checksum(to_host(positions, places.size())));
}
