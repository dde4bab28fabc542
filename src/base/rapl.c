#include "base/rapl.h"

#include "base/digits.h"
#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* AMD's zones have this name too. Those of "intel-rapl-mmio:" show the same packages once more. */
#define ZONE_PREFIX "intel-rapl:"

enum {
    LINE_BYTES = 64
};

struct rapl_zone {
    char *folder;
    uint64_t last, range; /* in microjoules */
};

static isotile_status read_line(const char *folder, const char *name, char *line,
                                isotile_error *err) {
    char *path = str_format("%s/%s", folder, name);
    if (!path)
        return error_no_memory(err);
    FILE *stream = fopen(path, "re");
    isotile_status status = ISOTILE_OK;
    line[0] = '\0';
    if (!stream && errno == EACCES)
        status = error_set(err, ISOTILE_ERR_IO, "only root may read %s", path);
    else if (!stream || (!fgets(line, LINE_BYTES, stream) && ferror(stream)))
        status = file_error(err, "read", path, errno);
    line[strcspn(line, "\n")] = '\0';
    if (stream)
        fclose(stream);
    free(path);
    return status;
}

static isotile_status read_count(const char *folder, const char *name, uint64_t *count,
                                 isotile_error *err) {
    char line[LINE_BYTES];
    TRY(read_line(folder, name, line, err));
    if (!digits_parse(line, UINT64_MAX, count))
        return error_set(err, ISOTILE_ERR_FORMAT, "%s/%s holds no number", folder, name);
    return ISOTILE_OK;
}

/* "core" and "uncore" are parts of a package, and "psys" has the packages in it. */
static isotile_status add_zone(struct rapl *rapl, char **folder, isotile_error *err) {
    char name[LINE_BYTES];
    TRY(read_line(*folder, "name", name, err));
    bool is_dram = strcmp(name, "dram") == 0;
    if (!is_dram && !str_starts_with(name, "package-"))
        return ISOTILE_OK;
    struct rapl_zone zone = {*folder};
    TRY(read_count(zone.folder, "energy_uj", &zone.last, err));
    TRY(read_count(zone.folder, "max_energy_range_uj", &zone.range, err));
    if (!ARRAY_RESERVE(rapl->zones, rapl->capacity, rapl->n_zones + 1))
        return error_no_memory(err);
    rapl->zones[rapl->n_zones++] = zone;
    rapl->has_dram |= is_dram;
    *folder = NULL; /* now the zone's */
    return ISOTILE_OK;
}

isotile_status rapl_open(const char *folder, struct rapl *rapl, isotile_error *err) {
    *rapl = (struct rapl){0};
    folder = folder ? folder : "/sys/class/powercap";
    DIR *listing = opendir(folder);
    if (!listing && errno != ENOENT)
        return file_error(err, "list", folder, errno);
    isotile_status status = ISOTILE_OK;
    for (struct dirent *entry; listing && status == ISOTILE_OK && (entry = readdir(listing));) {
        if (!str_starts_with(entry->d_name, ZONE_PREFIX))
            continue;
        char *zone = str_format("%s/%s", folder, entry->d_name);
        status = zone ? add_zone(rapl, &zone, err) : error_no_memory(err);
        free(zone);
    }
    if (listing)
        closedir(listing);
    if (status == ISOTILE_OK && rapl->n_zones == 0)
        return error_set(err, ISOTILE_ERR_NOT_FOUND, "there are no RAPL counters in %s", folder);
    return status;
}

void rapl_close(struct rapl *rapl) {
    for (size_t i = 0; i < rapl->n_zones; i++)
        free(rapl->zones[i].folder);
    free(rapl->zones);
    *rapl = (struct rapl){0};
}

isotile_status rapl_read(struct rapl *rapl, double *joules, isotile_error *err) {
    for (size_t i = 0; i < rapl->n_zones; i++) {
        struct rapl_zone *zone = &rapl->zones[i];
        uint64_t now;
        TRY(read_count(zone->folder, "energy_uj", &now, err));
        rapl->microjoules += now >= zone->last
                                 ? now - zone->last
                                 : now + zone->range - min_size(zone->range, zone->last);
        zone->last = now;
    }
    *joules = (double)rapl->microjoules * 1e-6;
    return ISOTILE_OK;
}
