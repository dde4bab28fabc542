#include "grammar/finish.h"

#include "grammar/spelling.h"
#include "grammar/trie.h"

#include <stdlib.h>
#include <string.h>

/* For each instruction, those that lead to it: links from `first`, each 2 * pc + its branch. */
struct sources {
    uint32_t *first, *next;
};

static struct sources find_sources(struct draft *draft, const struct instruction *code, size_t n) {
    struct sources sources = {draft_array(draft, n, sizeof(uint32_t)),
                              draft_array(draft, 2 * n, sizeof(uint32_t))};
    for (uint32_t link = 2 * (PC_RETURN + 1); link < 2 * n; link++) {
        uint32_t target = link % 2 ? code[link / 2].other : code[link / 2].next;
        sources.next[link] = sources.first[target];
        sources.first[target] = link;
    }
    return sources;
}

static bool can_return(const struct instruction *instruction, const bool *returns, bool may_read) {
    switch (instruction->opcode) {
    case OPCODE_BYTE:
    case OPCODE_TOKEN:
        return may_read && returns[instruction->next];
    case OPCODE_FORK:
        return returns[instruction->next] || returns[instruction->other];
    case OPCODE_CALL:
        return returns[instruction->next] && returns[instruction->other];
    case OPCODE_IF_POSSIBLE:
        return returns[instruction->next] && (returns[instruction->other] || !may_read);
    case OPCODE_LOOP: /* it is reached only through its body, which can then be repeated */
        return returns[instruction->other];
    default:
        return returns[instruction->next];
    }
}

/* From which instructions a rule can return. */
static bool *find_returning(struct draft *draft, const struct instruction *code, size_t n,
                            struct sources sources, bool may_read) {
    bool *returns = draft_array(draft, n, sizeof *returns);
    uint32_t *queue = draft_array(draft, n, sizeof *queue);
    size_t n_queued = 0;
    returns[queue[n_queued++] = PC_RETURN] = true;
    for (size_t i = 0; i < n_queued; i++)
        for (uint32_t link = sources.first[queue[i]]; link; link = sources.next[link])
            if (!returns[link / 2] && can_return(&code[link / 2], returns, may_read))
                returns[queue[n_queued++] = link / 2] = true;
    return returns;
}

static void prune(struct draft *draft, struct instruction *code, size_t n) {
    struct sources sources = find_sources(draft, code, n);
    const bool *is_live = find_returning(draft, code, n, sources, true);
    for (size_t pc = 0; pc < n; pc++)
        if (!is_live[pc])
            code[pc] = (struct instruction){OPCODE_FAIL};
    const bool *may_be_empty = find_returning(draft, code, n, sources, false);
    for (size_t pc = 0; pc < n; pc++) {
        if (code[pc].opcode == OPCODE_CALL)
            code[pc].low = may_be_empty[code[pc].other];
        else if (code[pc].opcode == OPCODE_LOOP && may_be_empty[code[pc].next])
            code[pc].low = 0;
    }
}

static struct byte_set set_numbered(const struct interner *sets, uint32_t number) {
    struct byte_set set;
    memcpy(&set, interner_key(sets, number, &(size_t){0}), sizeof set);
    return set;
}

static void find_classes(struct draft *draft, const struct interner *sets,
                         struct program *program) {
    for (uint32_t number = 0; number < sets->n_keys; number++) {
        struct byte_set set = set_numbered(sets, number);
        uint16_t halves[256][2] = {{0}}; /* of each old class: the new one, plus one */
        program->n_classes = 0;
        for (size_t byte = 0; byte < 256; byte++) {
            uint16_t *half = &halves[program->class_of[byte]][byte_set_has(&set, byte)];
            *half = *half ? *half : (uint16_t)++program->n_classes;
            program->class_of[byte] = (uint8_t)(*half - 1);
        }
        draft_spend(draft, 512);
    }
}

static void *keep(struct draft *draft, size_t n_items, size_t item_bytes) {
    void *memory = calloc(n_items > 0 ? n_items : 1, item_bytes);
    if (!memory)
        draft_fail_for_memory(draft);
    return memory;
}

static void list_plain_runs(struct draft *draft, struct program *program) {
    utf8_block_list blocks = spell_utf8_blocks(draft, trie_plain_chars);
    program->plain = keep(draft, blocks.n, sizeof *program->plain);
    program->n_plain = 1;
    for (const struct utf8_block *block = blocks.items; block < blocks.items + blocks.n; block++) {
        struct class_run *run = &program->plain[block->n_bytes == 1 ? 0 : program->n_plain++];
        run->n_bytes = block->n_bytes;
        for (size_t i = 0; i < block->n_bytes; i++)
            for (size_t byte = block->first[i]; byte <= block->last[i]; byte++)
                byte_set_add(&run->classes[i], program->class_of[byte]);
    }
}

void program_finish(struct draft *draft, struct instruction *code, size_t n_instructions,
                    const struct interner *sets, struct program *program) {
    prune(draft, code, n_instructions);
    program->code = keep(draft, n_instructions, sizeof *code);
    program->n_instructions = n_instructions;
    memcpy(program->code, code, n_instructions * sizeof *code);
    find_classes(draft, sets, program);
    program->sets = keep(draft, sets->n_keys, sizeof *program->sets);
    for (uint32_t number = 0; number < sets->n_keys; number++) {
        struct byte_set set = set_numbered(sets, number);
        for (size_t byte = 0; byte < 256; byte++)
            if (byte_set_has(&set, byte))
                byte_set_add(&program->sets[number], program->class_of[byte]);
    }
    list_plain_runs(draft, program);
}

void program_free(struct program *program) {
    free(program->code);
    free(program->sets);
    free(program->plain);
}
