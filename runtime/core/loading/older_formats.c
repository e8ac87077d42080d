/* Formats 1 and 2 have a `structure` in place of a list of parts, and other names for some things. */
#include <string.h>

#include "loading/reader.h"

Name lmk_stored_name(const Reader *reader, Name name) {
    static const char *const NAMES[][2] = {{"confidence_head", "judge"},
                                           {"sampling_points", "sites"},
                                           {"uncertainty", "doubt"},
                                           {"convolutional", "locator"},
                                           {"boosted", "locator"}};
    for (size_t i = 0; reader->version < 3 && i < sizeof NAMES / sizeof *NAMES; i++) {
        const char *at = strstr(name.text, NAMES[i][0]);
        if (at) name = lmk_name("%.*s%s%s", (int)(at - name.text), name.text, NAMES[i][1], at + strlen(NAMES[i][0]));
    }
    return name;
}

bool lmk_older_parts(Reader *reader, const Json *document, Parts *parts) {
    const Json *structure = lmk_json_member(document, "structure"), *locator = lmk_json_member(structure, "locator");
    const Json *whole = lmk_json_member(structure, "whole_image"), *kind = lmk_json_member(locator, "kind");
    if (lmk_json_member(structure, "method") || lmk_json_member(structure, "pruner"))
        return lmk_refuse(reader, LMK_UNSUPPORTED, "its method needs PyTorch; open it with the package lmk");
    if (!REQUIRE(reader, json_has_kind(whole, JSON_BOOL), "it lacks whole_image")) return false;
    *parts = (Parts){lmk_json_member(structure, "cascade"), kind ? locator : NULL, kind ? NULL : locator,
                     NULL, whole->number != 0 && !locator, lmk_json_member(structure, "pose_search") != NULL};
    return REQUIRE(reader, !kind || lmk_json_is(kind, "convolutional"), "its locator is of an unknown kind");
}
