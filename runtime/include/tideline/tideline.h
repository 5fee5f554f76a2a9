#pragma once

// All of Tideline's API.

#include <tideline/allocation.h>
#include <tideline/allocator.h>
#include <tideline/args.h>
#include <tideline/buffer.h>
#include <tideline/device_context.h>
#include <tideline/device_info.h>
#include <tideline/error.h>
#include <tideline/future.h>
#include <tideline/graph.h>
#include <tideline/grid.h>
#include <tideline/half.h>
#include <tideline/image.h>
#include <tideline/log.h>
#include <tideline/native_context.h>
#include <tideline/param.h>
#include <tideline/plan.h>
#include <tideline/policy.h>
#include <tideline/program.h>
#include <tideline/queue.h>
#include <tideline/replay.h>
#include <tideline/runtime.h>
#include <tideline/sequence.h>
#include <tideline/sim.h>
#include <tideline/split.h>
#include <tideline/task.h>
#include <tideline/task_builder.h>
#include <tideline/this_task.h>
#include <tideline/timeline_signal.h>
#include <tideline/trace.h>
