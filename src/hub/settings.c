#include "hub/settings.h"

#include "base/ascii.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/saved_text.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    DEFAULT_TIMEOUT_SECONDS = 10,
    MAX_TIMEOUT_SECONDS = 24 * 60 * 60 /* people write huge values for "never"; libcurl has a cap */
};

static const char *either(const char *first, const char *second) {
    return first ? first : second;
}

static bool is_set(const char *name) {
    static const char *const spellings[] = {"1", "on", "yes", "true"};
    const char *value = either(environment_text(name), "");
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        if (ascii_compare(value, spellings[i]) == 0)
            return true;
    }
    return false;
}

static double timeout_seconds(const char *name) {
    long seconds = strtol(either(environment_text(name), "0"), NULL, 10);
    if (seconds <= 0)
        return DEFAULT_TIMEOUT_SECONDS;
    return (double)(seconds < MAX_TIMEOUT_SECONDS ? seconds : MAX_TIMEOUT_SECONDS);
}

/* Joins the two, and expands a leading tilde, which no shell has done in a unit or Docker file. */
static isotile_status expand(const char *path, const char *suffix, char **out, isotile_error *err) {
    const char *home = "";
    char strings[1024];
    struct passwd entry, *user = NULL;
    if (path[0] == '~' && (path[1] == '/' || !path[1])) {
        path++;
        home = environment_text("HOME");
        if (!home && getpwuid_r(getuid(), &entry, strings, sizeof strings, &user) == 0 && user)
            home = user->pw_dir;
        if (!home)
            return error_set(err, ISOTILE_ERR_INVALID,
                             "there is no home folder for downloaded models; set HF_HOME");
    }
    *out = str_format("%s%s%s", home, path, suffix);
    return *out ? ISOTILE_OK : error_no_memory(err);
}

/* Gives `override` if there is one, else `name` in Hugging Face's home folder. */
static isotile_status locate(const char *override, const char *name, char **path,
                             isotile_error *err) {
    if (override)
        return expand(override, "", path, err);
    const char *home = environment_text("HF_HOME");
    char *suffix = str_format("%s/%s", home ? "" : "/huggingface", name);
    const char *base = either(home, either(environment_text("XDG_CACHE_HOME"), "~/.cache"));
    isotile_status status = suffix ? expand(base, suffix, path, err) : error_no_memory(err);
    free(suffix);
    return status;
}

static isotile_status read_token(struct hub_settings *settings, isotile_error *err) {
    static const char space[] = " \t\r\n";
    const char *text =
        either(environment_text("HF_TOKEN"), environment_text("HUGGING_FACE_HUB_TOKEN"));
    struct buf saved = {0};
    char *path = NULL;
    char **token = &settings->token;
    /* Public models need no token, so a file that cannot be read is no error. */
    if (!text && locate(environment_text("HF_TOKEN_PATH"), "token", &path, NULL) == ISOTILE_OK &&
        file_read_text(path, &saved, &settings->token_problem) == ISOTILE_OK)
        text = saved.data;
    text = saved_text_skip_mark(text);
    text = text ? text + strspn(text, space) : "";
    size_t length = strcspn(text, space); /* so no line break gets into a header */
    *token = length ? strndup(text, length) : NULL;
    buf_free(&saved);
    free(path);
    return *token || !length ? ISOTILE_OK : error_no_memory(err);
}

isotile_status settings_read(struct hub_settings *settings, isotile_error *err) {
    *settings = (struct hub_settings){
        .ca_bundle = either(
            environment_text("CURL_CA_BUNDLE"),
            either(environment_text("SSL_CERT_FILE"), environment_text("REQUESTS_CA_BUNDLE"))),
        .is_offline = is_set("HF_HUB_OFFLINE") || is_set("TRANSFORMERS_OFFLINE"),
        .query_seconds = timeout_seconds("HF_HUB_ETAG_TIMEOUT"),
        .download_seconds = timeout_seconds("HF_HUB_DOWNLOAD_TIMEOUT"),
    };
    const char *endpoint = either(environment_text("HF_ENDPOINT"), "https://huggingface.co");
    size_t length = strlen(endpoint);
    while (length && endpoint[length - 1] == '/')
        length--;
    settings->endpoint = strndup(endpoint, length);
    if (!settings->endpoint)
        return error_no_memory(err);
    if (!str_starts_with(settings->endpoint, "https://") &&
        !str_starts_with(settings->endpoint, "http://"))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "HF_ENDPOINT must be a URL that begins with https:// or http://");
    const char *cache =
        either(environment_text("HF_HUB_CACHE"), environment_text("HUGGINGFACE_HUB_CACHE"));
    TRY(locate(cache, "hub", &settings->cache_root, err));
    return is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN") ? ISOTILE_OK : read_token(settings, err);
}

void settings_free(struct hub_settings *settings) {
    free(settings->cache_root);
    free(settings->endpoint);
    free(settings->token);
}
