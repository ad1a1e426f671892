"""Do limits hold, and what do they cost?"""
