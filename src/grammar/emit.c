/* Turns expressions into instructions, last to first, so that each knows what follows it and equal
 * endings are shared. Small rules are copied and tail calls are jumps, which leaves most grammars
 * regular and so with few states. */
#include "grammar/finish.h"
#include "grammar/spelling.h"

#include <string.h>

enum {
    SMALL = 40 /* the most expressions that are worth copying */
};

struct emitter {
    struct draft *draft;
    struct interner *known, *sets;
    LIST_OF(struct instruction) code;
    expr_list waiting; /* rules that have an entry but no code */
    uint32_t set_of_byte[256];
    const struct byte_set *available;
};

static uint32_t add(struct emitter *emitter, struct instruction instruction) {
    uint32_t key[] = {instruction.opcode, instruction.next, instruction.other, instruction.low,
                      instruction.high};
    uint32_t pc = draft_intern(emitter->draft, emitter->known, key, COUNT_OF(key));
    if (pc >= PROGRAM_MAX_INSTRUCTIONS)
        draft_fail(emitter->draft, ISOTILE_ERR_UNSUPPORTED,
                   "too large: it compiles to more than %d instructions; make it smaller",
                   PROGRAM_MAX_INSTRUCTIONS);
    if (pc == emitter->code.n)
        LIST_PUSH(emitter->draft, emitter->code, instruction);
    return pc;
}

/* A place for an instruction that is set later. It equals no other. */
static uint32_t reserve(struct emitter *emitter) {
    return add(emitter, (struct instruction){OPCODE_FAIL, .low = (uint32_t)emitter->code.n});
}

static void fill(struct emitter *emitter, uint32_t pc, struct instruction instruction) {
    emitter->code.items[pc] = instruction;
}

static uint32_t either(struct emitter *emitter, uint32_t first, uint32_t second) {
    if (first == PC_FAIL || second == PC_FAIL || first == second)
        return first == PC_FAIL ? second : first;
    return add(emitter, (struct instruction){OPCODE_FORK, first, second});
}

/* Set 0 is empty. */
static uint32_t number_set(struct emitter *emitter, struct byte_set set) {
    uint32_t key[sizeof set / sizeof(uint32_t)];
    for (size_t i = 0; i < COUNT_OF(set.bits); i++)
        set.bits[i] &= emitter->available->bits[i];
    memcpy(key, &set, sizeof key);
    return draft_intern(emitter->draft, emitter->sets, key, COUNT_OF(key));
}

static uint32_t read_byte(struct emitter *emitter, uint32_t set, uint32_t next) {
    if (set == 0 || next == PC_FAIL)
        return PC_FAIL;
    return add(emitter, (struct instruction){OPCODE_BYTE, next, .low = set});
}

static uint32_t emit_text(struct emitter *emitter, struct span text, uint32_t next) {
    for (size_t i = text.n_bytes; i-- > 0;) {
        uint8_t byte = (uint8_t)text.bytes[i];
        if (!emitter->set_of_byte[byte]) {
            struct byte_set set = {{0}};
            byte_set_add(&set, byte);
            emitter->set_of_byte[byte] = number_set(emitter, set);
        }
        next = read_byte(emitter, emitter->set_of_byte[byte], next);
    }
    return next;
}

static uint32_t n_copies(const struct expr *repeat) {
    return repeat->high != UNBOUNDED ? repeat->high : repeat->low ? repeat->low : 1;
}

/* Takes the size of the expression, with all its rules copied, from `*room`. A cycle never fits. */
static bool fits(const struct expr *expr, size_t *room) {
    size_t size = 1 + (expr->kind == EXPR_TEXT ? expr->text.n_bytes / 2 : 0);
    if (*room < size)
        return false;
    *room -= size;
    if (expr->kind == EXPR_RULE)
        return expr->is_called || fits(expr->body, room);
    bool has_items = expr->kind == EXPR_SEQUENCE || expr->kind == EXPR_CHOICE;
    size_t n_parts = has_items ? expr->n_items : expr->kind == EXPR_REPEAT ? n_copies(expr) : 0;
    for (size_t i = 0; i < n_parts; i++)
        if (!fits(has_items ? expr->items[i] : expr->body, room))
            return false;
    return true;
}

static bool is_small(struct emitter *emitter, const struct expr *expr) {
    draft_spend(emitter->draft, SMALL);
    return fits(expr, &(size_t){SMALL});
}

static uint32_t call(struct emitter *emitter, uint32_t entry, uint32_t next) {
    return add(emitter, (struct instruction){OPCODE_CALL, next, entry});
}

static uint32_t emit(struct emitter *emitter, struct expr *expr, uint32_t next);

static uint32_t entry_of(struct emitter *emitter, struct expr *rule) {
    if (!rule->entry) {
        rule->entry = reserve(emitter);
        LIST_PUSH(emitter->draft, emitter->waiting, rule);
    }
    return rule->entry;
}

static uint32_t emit_rule(struct emitter *emitter, struct expr *rule, uint32_t next) {
    bool is_jump = next == PC_RETURN && !rule->is_called;
    if (!is_jump && !rule->is_called && is_small(emitter, rule))
        return emit(emitter, rule->body, next);
    return is_jump ? entry_of(emitter, rule) : call(emitter, entry_of(emitter, rule), next);
}

/* A rule of its own that counts, so that its size does not grow with the counts. */
static uint32_t emit_counted(struct emitter *emitter, struct expr *repeat, uint32_t next) {
    if (!repeat->entry) {
        uint32_t loop = reserve(emitter), body = emit(emitter, repeat->body, loop);
        fill(emitter, loop,
             (struct instruction){OPCODE_LOOP, body, PC_RETURN, repeat->low, repeat->high});
        repeat->entry = add(emitter, (struct instruction){OPCODE_TICK, body, .high = 1});
    }
    return either(emitter, call(emitter, repeat->entry, next), repeat->low ? PC_FAIL : next);
}

static uint32_t emit_repeat(struct emitter *emitter, struct expr *repeat, uint32_t next) {
    if (n_copies(repeat) > 1 && !is_small(emitter, repeat))
        return emit_counted(emitter, repeat, next);
    uint32_t start = next, n_needed = repeat->low;
    if (repeat->high == UNBOUNDED) {
        uint32_t loop = reserve(emitter), body = emit(emitter, repeat->body, loop);
        fill(emitter, loop, (struct instruction){OPCODE_FORK, body, next});
        start = n_needed ? body : loop;
        n_needed -= n_needed > 0;
    }
    for (uint32_t n = repeat->low; n < repeat->high && repeat->high != UNBOUNDED; n++)
        start = either(emitter, emit(emitter, repeat->body, start), next);
    for (; n_needed > 0; n_needed--)
        start = emit(emitter, repeat->body, start);
    return start;
}

static uint32_t emit(struct emitter *emitter, struct expr *expr, uint32_t next) {
    uint32_t start = PC_FAIL;
    if (next == PC_FAIL)
        return PC_FAIL;
    draft_spend(emitter->draft, 2);
    switch (expr->kind) {
    case EXPR_TEXT:
        return emit_text(emitter, expr->text, next);
    case EXPR_BYTES:
        return read_byte(emitter, number_set(emitter, expr->bytes), next);
    case EXPR_CHARS:
        return emit(emitter, spell_chars(emitter->draft, expr->chars, expr->spelling), next);
    case EXPR_TOKEN:
        return add(emitter,
                   (struct instruction){OPCODE_TOKEN, next, 0, expr->low, expr->is_negated});
    case EXPR_SEQUENCE:
        for (size_t i = expr->n_items; i-- > 0;)
            next = emit(emitter, expr->items[i], next);
        return next;
    case EXPR_CHOICE:
        for (size_t i = expr->n_items; i-- > 0;)
            start = either(emitter, emit(emitter, expr->items[i], next), start);
        return start;
    case EXPR_REPEAT:
        return emit_repeat(emitter, expr, next);
    case EXPR_RULE:
        return emit_rule(emitter, expr, next);
    case EXPR_TICK:
        return add(emitter, (struct instruction){OPCODE_TICK, next, .high = expr->high});
    case EXPR_CLAIM:
        return add(emitter, (struct instruction){OPCODE_CLAIM, next, 0, expr->low, expr->high});
    case EXPR_COMMIT:
        return add(emitter, (struct instruction){OPCODE_COMMIT, next});
    case EXPR_IF_POSSIBLE:
        return add(emitter,
                   (struct instruction){OPCODE_IF_POSSIBLE, next, entry_of(emitter, expr->body)});
    default:
        draft_fail(emitter->draft, ISOTILE_ERR_UNSUPPORTED, "an assertion outside a pattern");
    }
}

void program_emit(struct draft *draft, struct program_root *roots, size_t n_roots,
                  const struct byte_set *available, struct program *program) {
    struct emitter emitter = {draft, draft_interner(draft), draft_interner(draft),
                              .available = available};
    add(&emitter, (struct instruction){OPCODE_FAIL});
    add(&emitter, (struct instruction){OPCODE_RETURN});
    number_set(&emitter, (struct byte_set){{0}});
    for (size_t i = 0; i < n_roots; i++)
        roots[i].entry = emit(&emitter, roots[i].expr, PC_RETURN);
    for (size_t i = 0; i < emitter.waiting.n; i++) {
        const struct expr *rule = emitter.waiting.items[i];
        uint32_t body = emit(&emitter, rule->body, PC_RETURN);
        fill(&emitter, rule->entry, (struct instruction){OPCODE_JUMP, body});
    }
    program_finish(draft, emitter.code.items, emitter.code.n, emitter.sets, program);
    for (size_t i = 0; i < n_roots; i++)
        if (program->code[roots[i].entry].opcode == OPCODE_FAIL)
            roots[i].entry = PC_FAIL;
}
