from kitlib.passes.link_paths import quote_link_paths

quote_link_paths()  # for the tests of stock Inductor, in a checkout under a path with a space
