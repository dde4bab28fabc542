/* The 950's vector functions. What a body takes from the scalar unit becomes a parameter. */
#include "tile/ascend_c/emitter.h"

enum {
    MOST_PARAMETERS = ISOTILE_CALL_MOST_BYTES / sizeof(int64_t) - 1
};

void asc_begin_function(struct emitter *e, bool has_threads) {
    e->function = TILE_NEW(e->program, struct function, 1);
    *e->function = (struct function){has_threads, .outer_depth = e->depth};
    e->first_threads = has_threads && !e->first_threads ? e->op : e->first_threads;
    e->out = &e->function_body;
    e->depth = 1;
}

const char *asc_pass(struct emitter *e, const char *type, const char *name, const char *argument) {
    struct function *f = e->function;
    if (!f)
        return argument;
    for (size_t i = 0; i < f->n_parameters; i++)
        if (strcmp(f->parameters[i].name, name) == 0)
            return name;
    if (f->n_parameters == MOST_PARAMETERS)
        asc_refuse(asc_try(e, LEAVE_OUT_FUSE), NULL, "it has more than %d inputs and outputs",
                   MOST_PARAMETERS);
    *TILE_APPEND(e->program, f->parameters, f->n_parameters) =
        (struct parameter){asc_text(e, str_ends_with(type, "*") ? "%s%s" : "%s %s", type, name),
                           name, asc_bare(e, argument)};
    return name;
}

const char *asc_pass_place(struct emitter *e, const struct place *place) {
    const char *type = asc_text(e, "%s %s *", place->space == TILE_UB ? "__ubuf__" : "__gm__",
                                asc_stored_type(e, place->type.element));
    return asc_pass(e, type, place->name, place->first);
}

void asc_call_function(struct emitter *e, size_t n_threads) {
    const struct function *f = e->function;
    const char *name = asc_new_name(e, "work"), *declarations = "", *arguments = "";
    for (size_t i = 0; i < f->n_parameters; i++) {
        declarations =
            asc_text(e, "%s%s%s", declarations, i ? ", " : "", f->parameters[i].declaration);
        arguments = asc_text(e, "%s%s%s", arguments, i || f->has_threads ? ", " : "",
                             f->parameters[i].argument);
    }
    e->out = f->has_threads ? &e->thread_functions : &e->register_functions;
    e->depth = 0;
    if (f->has_threads)
        asc_line(e, "__simt_vf__ __launch_bounds__(%zu) inline void %s(%s) {", n_threads, name,
                 declarations);
    else
        asc_line(e, "__simd_vf__ inline void %s(%s) {", name, declarations);
    buf_append(e->out, e->function_body.data, e->function_body.size);
    buf_puts(e->out, "}\n\n");
    buf_truncate(&e->function_body, 0);
    e->out = &e->body;
    e->depth = f->outer_depth;
    e->function = NULL;
    if (f->has_threads)
        asc_line(e, "asc_vf_call<threads::%s>(cce::dim3(%zu)%s);", name, n_threads, arguments);
    else
        asc_line(e, "asc_vf_call<%s>(%s);", name, arguments);
}
