"""The tensor-train model, for many axes and for long ones folded into many."""
