#include "text/tokenizer/trie.h"

/* The root is node 0, so a link of 0 leads nowhere. */
typedef struct node {
    size_t first_child;
    size_t next_sibling;
    size_t value;
    bool has_value;
    char byte;
} node;

static size_t find_child(const node *nodes, size_t parent, char byte) {
    size_t child = nodes[parent].first_child;
    while (child != 0 && nodes[child].byte != byte) {
        child = nodes[child].next_sibling;
    }
    return child;
}

/* Returns 0 if memory is short. */
static size_t find_or_add_child(mlpc_trie *trie, size_t parent, char byte) {
    const node *nodes = (const node *)trie->nodes.data;
    const size_t existing = find_child(nodes, parent, byte);
    if (existing != 0) {
        return existing;
    }
    const size_t child = trie->nodes.size / sizeof(node);
    const node added = {.next_sibling = nodes[parent].first_child, .byte = byte};
    mlpc_buffer_append(&trie->nodes, &added, sizeof added);
    if (trie->nodes.failed) {
        return 0;
    }
    ((node *)trie->nodes.data)[parent].first_child = child;
    return child;
}

void mlpc_trie_put(mlpc_trie *trie, mlpc_span key, size_t value) {
    if (trie->nodes.size == 0) {
        mlpc_buffer_append(&trie->nodes, &(node){0}, sizeof(node));
    }
    size_t index = 0;
    for (const char *byte = key.begin; byte < key.end && !trie->nodes.failed; byte++) {
        index = find_or_add_child(trie, index, *byte);
    }
    if (!trie->nodes.failed) {
        node *last = (node *)trie->nodes.data + index;
        last->value = value;
        last->has_value = true;
    }
}

size_t mlpc_trie_match(const mlpc_trie *trie, mlpc_span text, size_t *value) {
    const node *nodes = (const node *)trie->nodes.data;
    size_t longest = 0;
    size_t index = 0;
    for (size_t size = 1; nodes != NULL && size <= mlpc_span_size(text); size++) {
        index = find_child(nodes, index, text.begin[size - 1]);
        if (index == 0) {
            break;
        }
        if (nodes[index].has_value) {
            *value = nodes[index].value;
            longest = size;
        }
    }
    return longest;
}
