// Rewrites that hold for any source and any engine.
#pragma once

#include "passes/rewrite.h"

namespace tensorferry {

/// Simplifies and recognises composites until neither uncovers more for the other.
void recognise(Model& model);

/// Rotary embedding and attention. They are looked for once, as their decompositions would be found again.
void recognise_attention(Model& model);

/// As `recognise`, with layout, weights and recurrent cells. `spellings` expand the composites that only this uncovers.
void optimise(Model& model, const RewriteRules& spellings);

/// Every rule that these two apply.
RewriteRules shared_rules();

void rewrite_until_settled(Model& model, const RewriteRules& rules);

}  // namespace tensorferry
