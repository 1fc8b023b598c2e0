[multiply_a, multiply_b, multiply_c, multiply_d, multiply_e, multiply_f, multiply_g, multiply_h]
