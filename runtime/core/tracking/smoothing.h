/* Holding tracked points still without making them lag: the further one moves, the more of the move it makes. */
#ifndef LMK_SMOOTHING_H
#define LMK_SMOOTHING_H

#include "forward/instances.h"

/* Makes an instance show points between those that its track showed, `frames` thirtieths of a second ago, and the
 * measured ones. With a strength of 0, there need be no track. */
void lmk_smooth(Instance *instance, Instance *track, int landmarks, double strength, double frames);

#endif
