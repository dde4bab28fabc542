/* nvml: a stand-in for the few functions of NVIDIA's libnvidia-ml.so.1 that isotile calls.
 *
 * The card at 0000:3B:00.0 has used 5 kJ, and 2.5 J more each time that it is asked. The one at
 * 0000:3C:00.0 is too old to have the counter. */
#pragma once

struct card;

int nvmlInit_v2(void);
int nvmlShutdown(void);
const char *nvmlErrorString(int result);
int nvmlDeviceGetHandleByPciBusId_v2(const char *address, struct card **card);
int nvmlDeviceGetTotalEnergyConsumption(struct card *card, unsigned long long *millijoules);
