#pragma once

#include <forebay/allocator.hpp>
#include <forebay/block.hpp>
#include <forebay/buffer.hpp>
#include <forebay/copy.hpp>
#include <forebay/device.hpp>
#include <forebay/error.hpp>
#include <forebay/event.hpp>
#include <forebay/graph.hpp>
#include <forebay/label.hpp>
#include <forebay/managed.hpp>
#include <forebay/pool.hpp>
#include <forebay/sim.hpp>
#include <forebay/size.hpp>
#include <forebay/stream.hpp>
#include <forebay/view.hpp>
