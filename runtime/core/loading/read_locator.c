#include <float.h>

#include "loading/reader.h"

enum { MIN_WINDOW = 9, MAX_WINDOW = 127 /* whose sum of squares fits in 31 bits */, MAX_LEARNERS = 1 << 20 };
enum { SMALLEST_SIDE = 14 }; /* of the boxes that a convolutional locator finds on one level */
static const double USUAL_LENIENCE = 0.75, MOST_LENIENCE = 8;

static bool read_levels(Reader *reader, const Json *levels, Locator *locator) {
    if (!REQUIRE(reader, json_has_kind(levels, JSON_ARRAY) && levels->count, "its locator has no levels")) return false;
    int32_t *starts = lmk_allocate(reader, reader->kept, ((uint64_t)levels->count + 1) * sizeof *starts);
    if (!starts) return false;
    locator->level_starts = starts, locator->level_count = (int)levels->count;
    JSON_EACH (level, levels) {
        if (!REQUIRE(reader, lmk_json_whole(level, 1, MAX_LEARNERS - *starts), "its locator's levels are out of range"))
            return false;
        starts[1] = starts[0] + (int)level->number;
        starts++;
    }
    locator->learner_count = *starts;
    return true;
}

static bool read_learners(Reader *reader, Locator *locator) {
    int count = locator->learner_count;
    Pool *temporary = &reader->temporary;
    const int32_t *corners = lmk_read_indices(reader, temporary, lmk_name("boosted.detectors.features"),
                                              SHAPE(1, count, 2, 4), locator->window + 1);
    const float *binning =
        lmk_read_floats(reader, temporary, lmk_name("boosted.detectors.binning"), SHAPE(1, count, 2));
    const float *tables =
        lmk_read_floats(reader, temporary, lmk_name("boosted.detectors.tables"), SHAPE(1, count, BINS));
    locator->thresholds =
        lmk_read_floats(reader, reader->kept, lmk_name("boosted.detectors.thresholds"), SHAPE(1, locator->level_count));
    if (reader->status != LMK_OK) return false;
    Learner *learners = lmk_allocate(reader, reader->kept, (uint64_t)count * sizeof *learners);
    for (int i = 0; learners && i < count; i++) {
        for (int r = 0; r < 2; r++, corners += 4) {
            Rectangle box = {(uint8_t)corners[0], (uint8_t)corners[1], (uint8_t)corners[2], (uint8_t)corners[3]};
            if (!REQUIRE(reader, box.x0 < box.x1 && box.y0 < box.y1, "a rectangle of its locator is empty"))
                return false;
            learners[i].rectangles[r] = box;
            learners[i].weights[r] = binning[2 * i] / (float)((box.x1 - box.x0) * (box.y1 - box.y0));
        }
        learners[i].offset = binning[2 * i + 1];
        learners[i].table = make_table(tables + (size_t)i * BINS);
    }
    return (locator->learners = learners) != NULL;
}

static bool read_boosted(Reader *reader, const Json *structure, Locator *locator) {
    const Json *window = lmk_json_member(structure, "window"), *side = lmk_json_member(structure, "side");
    bool sound = lmk_json_whole(window, MIN_WINDOW, MAX_WINDOW) && (int)window->number % 2 == 1 &&
                 json_has_kind(side, JSON_NUMBER) && side->number >= 4 && side->number <= window->number;
    if (!REQUIRE(reader, sound, "its locator's sizes are out of range")) return false;
    locator->window = (int)window->number, locator->side = side->number;
    return read_levels(reader, lmk_json_member(structure, "levels"), locator) && read_learners(reader, locator);
}

static bool read_convolutional(Reader *reader, const Json *structure, Locator *locator) {
    locator->convolutional = true, locator->side = SMALLEST_SIDE;
    const Json *given = lmk_json_member(structure, "lenience");
    double lenience = !given ? USUAL_LENIENCE : json_has_kind(given, JSON_NUMBER) ? given->number : -1;
    if (!REQUIRE(reader, lenience >= 0 && lenience <= MOST_LENIENCE, "its locator's lenience is out of range"))
        return false;
    locator->lenience = (float)lenience;
    locator->thresholds =
        lmk_read_floats(reader, reader->kept, lmk_name("convolutional.thresholds"), SHAPE(NETWORK_THRESHOLDS));
    locator->framing =
        lmk_read_floats(reader, reader->kept, lmk_name("convolutional.framing"), SHAPE(NETWORK_OUTPUTS - 1));
    if (reader->status != LMK_OK || !lmk_read_network(reader, structure, "proposal", &locator->proposal) ||
        !lmk_read_network(reader, structure, "refinement", &locator->refinement))
        return false;
    int stride = 1;
    for (int i = 0; i < locator->proposal.layer_count; i++) stride *= locator->proposal.layers[i].stride;
    return REQUIRE(reader, stride == SCAN_STRIDE, "its locator's stride is not %d", SCAN_STRIDE);
}

bool lmk_read_locator(Reader *reader, Parts parts, Locator *locator) {
    const Json *aspect = lmk_json_member(parts.boosted ? parts.boosted : parts.convolutional, "aspect");
    bool sound = json_has_kind(aspect, JSON_NUMBER) && aspect->number > 0 && aspect->number <= DBL_MAX;
    if (!REQUIRE(reader, sound, "its locator's sizes are out of range")) return false;
    locator->aspect = aspect->number;
    return parts.boosted ? read_boosted(reader, parts.boosted, locator)
                         : read_convolutional(reader, parts.convolutional, locator);
}
