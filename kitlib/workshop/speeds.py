def speed(*a, **k):
    return None
