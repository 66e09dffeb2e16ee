# Flight Recorder
