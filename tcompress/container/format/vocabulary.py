"""Text that most roots hold, and that zstd may therefore refer to instead of storing it.

It is part of format 2, and must never change. The words are those of the CF conventions, of netCDF-4's use of
HDF5, and of the container itself, whose own come last because nearer text costs less to refer to.
"""

VOCABULARY = (
    b"_Netcdf4Dimid\0_Netcdf4Coordinates\0_NCProperties\0version=2,netcdf=4.9.2,hdf5=1.14.\0REFERENCE_LIST\0dataset\0"
    b"dimension\0DIMENSION_LIST\0CLASS\0DIMENSION_SCALE\0NAME\0_nc3_strict\0\x89HDF\r\n\x1a\nOHDROCHKTREEHEAPSNODGCOL"
    b"This is a netCDF dimension but not a netCDF variable.         "
    b'"institution":"","source":"","references":"https://doi.org/10.","comment":"","contact":"","creation_date":"",'
    b'"experiment_id":"","frequency":"","realization":"","project_id":"","license":"","description":"",'
    b'"cell_measures":"area: areacella","cell_methods":"time: mean","coordinates":"lon lat","grid_mapping":"",'
    b'"grid_mapping_name":"","formula_terms":"","positive":"down","valid_range":"valid_min":"valid_max":'
    b'"actual_range":"scale_factor":"add_offset":"missing_value":'
    b"surface air_temperature air_pressure precipitation_flux sea_water eastward_wind northward_wind velocity "
    b"height depth level Pa kg m-2 s-1 model grid of the data and "
    b'"title":"","Conventions":"CF-1.","history":"","bounds":"time_bnds","bounds":"lat_bnds","bounds":"lon_bnds",'
    b'{"standard_name":"time","long_name":"time","units":"days since 1970-01-01 00:00:00","hours since ",'
    b'"calendar":"proleptic_gregorian","calendar":"standard","noleap","axis":"T"},'
    b'{"standard_name":"longitude","long_name":"longitude","units":"degrees_east","axis":"X"},'
    b'{"standard_name":"latitude","long_name":"latitude","units":"degrees_north","axis":"Y"},'
    b'"role":"stream","packing":"sentinels":"keep_zeros":true,"coords":["lon","lat"],"points_digest":"",'
    b'"chunk_shape":[1,"dtype":"<i2","dtype":"<i4","dtype":"<i8","bounds":{"abs_error":0.01},"abs_error",'
    b'"NETCDF3_64BIT_OFFSET","NETCDF4_CLASSIC","HDF5","cell bounds","mesh geometry","integers","small","text",'
    b'"category codes","constant","interpolate","tucker","vertical":1,"piles":[1.0],"deflate":1,'
    b'{"base":null,"numbers":1,"about":{"attrs":{"map":{}},"groups":{"map":{}},"notes":{"map":{"origin":{"map":'
    b'{"files":[{"map":{"name":".nc","format":"NETCDF3_CLASSIC","size":0,"skeleton":0}}],"variables":1,'
    b'"concat":null,"raw":null,"dimensions":{"map":{"time":1,"lat":1,"lon":1}},"unlimited":["time"],'
    b'"carried":{"map":{}},"notes":[]}}}}},"variables":[[0,0,{"name":"skeleton","role":"blob","shape":[0],'
    b'"dtype":"|S1","chunk_shape":[8388608],"bounds":{"lossless":true},"features":["exact","lossless"]}],'
    b'[1,0,{"name":"lat","shape":[1],"dtype":"<f8","dims":["lat"],"bounds":{"lossless":true},'
    b'"missing":[[9.969209968386869e+36],{"float":"-inf"},{"float":"inf"}],"attrs":{"map":{"_FillValue":'
    b'{"array":["<f8",null,null]},"units":""}},"notes":{"map":{"exact":"coordinate"}},'
    b'"features":["exact","lossless","predict"]}],"arrays":">"}'
    b'{"base":[56,0],"numbers":1,"about":null,"variables":[[2,0,{"name":"","shape":[1,1,1],"dtype":"<f4",'
    b'"dims":["time","lat","lon"],"bounds":{"range_error":0.001},"missing":[[1.0000000200408773e+20],'
    b'{"float":"-inf"},{"float":"inf"}],"safeguards":{},"attrs":null,"notes":null,'
    b'"features":["predict","range_error"]}]],"arrays":"<"}'
)
