"""Where eligibility traces are kept. A store holds numbers; the equations are the critic's."""
