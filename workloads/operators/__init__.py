"""Kinds of operator. A kind is one class: its sharding rule (`need`) and its work on a rank (`apply`)."""
