// The whole public API.
#pragma once

#include "kingpost/context.h"
#include "kingpost/error.h"
#include "kingpost/graph.h"
#include "kingpost/ops.h"
#include "kingpost/program.h"
#include "kingpost/session.h"
#include "kingpost/source.h"
#include "kingpost/tensor.h"
