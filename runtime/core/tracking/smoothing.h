/* Holding tracked points still without making them lag: the further one moves, the more of the move it makes. */
#ifndef LMK_SMOOTHING_H
#define LMK_SMOOTHING_H

#include "forward/instances.h"

/* Makes an instance show points between the measured ones and those that its track expects, which was seen `frames`
 * thirtieths of a second ago. With a strength of 0, there need be no track. */
void lmk_smooth(Instance *instance, Instance *track, int landmarks, double strength, double frames);

#endif
