from egd.features.frames import is_missing as is_missing
