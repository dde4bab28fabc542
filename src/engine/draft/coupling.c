#include "engine/draft/coupling.h"

#include <stdlib.h>

static int compare_ids(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

/* Past the end if the drafter lacks the token. */
static size_t own_id(struct draft_vocabulary vocabulary, int32_t token) {
    if (!vocabulary.ids)
        return (size_t)token;
    const int32_t *found =
        bsearch(&token, vocabulary.ids, vocabulary.size, sizeof token, compare_ids);
    return found ? (size_t)(found - vocabulary.ids) : vocabulary.size;
}

struct sample_settings coupled_settings(const struct sequence *sequence,
                                        struct draft_vocabulary vocabulary,
                                        struct sample_adjustment *adjustments,
                                        size_t *n_adjustments, size_t most) {
    const struct proposal *proposal = &sequence->proposal;
    struct sample_settings settings = sequence->picker.settings;
    size_t end = *n_adjustments;
    if (end + picker_most_adjustments(&sequence->picker) + proposal->n_drafts <= most)
        settings = picker_write(&sequence->picker, proposal->tokens, proposal->n_drafts,
                                adjustments, &end);
    settings.first_adjustment = (uint32_t)*n_adjustments;
    for (size_t i = *n_adjustments; i < end; i++) {
        adjustments[*n_adjustments] = adjustments[i];
        size_t id = own_id(vocabulary, adjustments[i].token);
        adjustments[*n_adjustments].token = (int32_t)id;
        *n_adjustments += id < vocabulary.size;
    }
    settings.n_adjustments = (uint32_t)*n_adjustments - settings.first_adjustment;
    settings.position = (uint32_t)(proposal->first + proposal->n_drafts);
    settings.n_top = 0;
    return settings;
}
