// The stages that every solver shares. step.py puts them in order. They are compiled without any solver's fields.
#pragma once
#include "articulation/accept.cuh"
#include "articulation/measure.cuh"
#include "collision/broad/broad_phase.cuh"
#include "collision/contact_cache.cuh"
#include "collision/narrow/narrow_phase.cuh"
#include "collision/narrow/seams.cuh"
#include "queries/probes.cuh"
#include "queries/sensors.cuh"
#include "state/commit.cuh"
#include "state/sleep.cuh"
