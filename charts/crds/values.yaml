# This chart has no settings: its objects are the same for every control plane.
{}
