// A simulated pendulum under the controller that controller.py exports. Each line has time, angle, rate and torque.

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "controller.h"

enum { HORIZON = 40, TICKS = 100 };
static const double STEP = 0.05, GRAVITY = 9.81;

static char workspace[CONTROLLER_WORKSPACE_BYTES] __attribute__((aligned(64)));

int main(void) {
  double state[2] = {3.0, 0.0}, torques[HORIZON] = {0}, plan[HORIZON];
  const void *inputs[] = {state, torques};
  void *outputs[] = {plan};
  for (int tick = 0; tick < TICKS; ++tick) {
    const int status = controller(inputs, outputs, NULL, workspace);
    if (status != 0) return status;
    printf("%g %.17g %.17g %.17g\n", tick * STEP, state[0], state[1], plan[0]);
    state[1] += STEP * (GRAVITY * sin(state[0]) + plan[0]);
    state[0] += STEP * state[1];
    memcpy(torques, plan + 1, (HORIZON - 1) * sizeof *plan);  // The rest of the plan starts the next search.
  }
  return 0;
}
