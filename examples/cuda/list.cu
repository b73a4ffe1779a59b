// A linked list whose nodes are separate allocations, and whose head is a device variable.
#include "common.h"

struct Node {
    long value;
    Node *next;
};

__device__ Node *head;
__device__ long total;

__global__ void push(Node *node, long value) {
    *node = {value, head};
    head = node;
}

// Reverses the list, and adds up its values by their places.
__global__ void reverse() {
    Node *reversed = nullptr;
    for (long place = 1; head; place++) {
        Node *node = head;
        total += place * node->value;
        head = node->next;
        node->next = reversed;
        reversed = node;
    }
    head = reversed;
}

int main() {
    std::vector<long> values;
    long expected = 0, sum;
    for (int count = 0; count < 60; count++) {
        Node *node, *unused;
        CHECK(cudaMalloc(&unused, 40000 * count + 1));
        CHECK(cudaMalloc(&node, sizeof(Node)));
        CHECK(cudaFree(unused));
        values.insert(values.begin(), long(1000 * uniform()));
        push<<<1, 1>>>(node, values[0]);
        reverse<<<1, 1>>>();
        for (size_t place = 0; place < values.size(); place++) expected += (place + 1) * values[place];
        values = {values.rbegin(), values.rend()};
        if (count == 30) halfway();
    }
    CHECK(cudaMemcpyFromSymbol(&sum, total, sizeof sum));
    Node cursor;
    CHECK(cudaMemcpyFromSymbol(&cursor.next, head, sizeof cursor.next));
    std::vector<long> found;
    while (cursor.next) cursor = to_host(cursor.next, 1)[0], found.push_back(cursor.value);
    std::printf("the total %ld is %s, and the list is %s\n", sum, verdict(sum == expected), verdict(found == values));
}
