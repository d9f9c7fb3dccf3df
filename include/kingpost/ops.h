// The operators. Each adds a node to the graph of its arguments; docs/operators.md defines them.
#pragma once

#include "kingpost/ops/activations.h"
#include "kingpost/ops/elementwise.h"
#include "kingpost/ops/images.h"
#include "kingpost/ops/layers.h"
#include "kingpost/ops/layout.h"
#include "kingpost/ops/losses.h"
#include "kingpost/ops/reductions.h"
