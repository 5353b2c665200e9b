/* One malloc and one free for each node. */
#include "common.h"

typedef struct Node {
    int64_t value;
    struct Node *left, *right;
} Node;

static Node *build(int depth, int64_t value) {
    Node *left = depth ? build(depth - 1, 2 * value) : 0;
    Node *right = depth ? build(depth - 1, 2 * value + 1) : 0;
    Node *node = malloc(sizeof(Node));
    *node = (Node){value, left, right};
    return node;
}

static int64_t fold(const Node *t) { return t ? t->value + fold(t->left) + fold(t->right) : 0; }

static void drop(Node *t) {
    if (t) drop(t->left), drop(t->right), free(t);
}

int64_t binary_trees(int64_t depth, int64_t count, int64_t start) {
    Node *kept = build(depth, start);
    int64_t total = 0;
    FOR (i, count) {
        Node *tree = build(depth, start + i);
        total += fold(tree);
        drop(tree);
    }
    total += fold(kept);
    drop(kept);
    return total;
}
