"""Resolution of definitions into a catalog: trace calls, bind parameters, identify stores and resolve activities."""
